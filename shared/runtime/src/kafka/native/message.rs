use std::ffi::{CStr, c_void};
use std::{ptr, slice};

use rdkafka::bindings as ffi;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::BorrowedMessage;

/// A view of a record that a consumer has fetched.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a>(pub(super) &'a ffi::rd_kafka_message_t);

impl<'a> From<&'a BorrowedMessage<'_>> for Message<'a> {
    fn from(message: &'a BorrowedMessage<'_>) -> Self {
        // SAFETY: the pointer is valid for as long as its owner is borrowed.
        Message(unsafe { &*message.ptr() })
    }
}

impl<'a> Message<'a> {
    pub(crate) fn key(self) -> &'a [u8] {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.0.key, self.0.key_len) }
    }

    pub(crate) fn value(self) -> &'a [u8] {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.0.payload, self.0.len) }
    }

    pub(crate) fn topic(self) -> &'a [u8] {
        // SAFETY: a record holds its topic, whose name ends in a zero.
        unsafe { CStr::from_ptr(ffi::rd_kafka_topic_name(self.0.rkt)).to_bytes() }
    }

    pub(crate) fn partition(self) -> i32 {
        self.0.partition
    }

    pub(crate) fn offset(self) -> i64 {
        self.0.offset
    }

    pub(crate) fn timestamp_ms(self) -> i64 {
        // SAFETY: librdkafka allows a null for the kind of time.
        unsafe { ffi::rd_kafka_message_timestamp(self.0, ptr::null_mut()) }.max(0)
    }

    /// Their names and values.
    pub(crate) fn headers(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let is_found = |code: ffi::rd_kafka_resp_err_t| Code::from(code) == Code::NoError;
        let mut list = ptr::null_mut();
        // SAFETY: it only writes the pointer.
        let has_any = is_found(unsafe { ffi::rd_kafka_message_headers(self.0, &mut list) });
        (0..).map_while(move |index| {
            let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
            // SAFETY: the message owns the list and what it holds, which is read only if it was found.
            unsafe {
                (has_any
                    && is_found(ffi::rd_kafka_header_get_all(
                        list,
                        index,
                        &mut name,
                        &mut value,
                        &mut length,
                    )))
                .then(|| (CStr::from_ptr(name).to_bytes(), bytes(value, length)))
            }
        })
    }
}

/// # Safety
///
/// Unless it is null, `start` must point to `length` bytes that stay as they are for `'a`.
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start.cast(), length) } }
}
