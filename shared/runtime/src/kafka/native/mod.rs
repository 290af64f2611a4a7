//! The calls of librdkafka for which the `rdkafka` crate has no safe form, or only a slow one.
#![expect(unsafe_code)]

mod describe;
mod inbox;
mod message;

use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientContext, bindings as ffi};

pub(crate) use describe::{Identity, identity};
pub(crate) use inbox::Inbox;
pub(crate) use message::Message;

/// Frees what librdkafka allocated.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: each `Owned` pairs a pointer that nothing else frees with its destructor.
            unsafe { self.1(self.0) }
        }
    }
}

/// Sends all that a producer holds, and returns whether it was rid of it in time. The crate's own
/// looks only every 100 ms.
pub(super) fn flush<C: ClientContext>(client: &Client<C>, timeout: Duration) -> bool {
    // SAFETY: the client outlives this call.
    let code = unsafe { ffi::rd_kafka_flush(client.native_ptr(), timeout.as_millis() as i32) };
    RDKafkaErrorCode::from(code) == RDKafkaErrorCode::NoError
}

/// How many of a producer's reports and log lines await a poll.
pub(super) fn events_waiting<C: ClientContext>(client: &Client<C>) -> usize {
    // SAFETY: the client outlives this call, and so the handle on its queue.
    unsafe {
        let queue = ffi::rd_kafka_queue_get_main(client.native_ptr());
        ffi::rd_kafka_queue_length(Owned(queue, ffi::rd_kafka_queue_destroy).0)
    }
}
