//! Takes fetched records many at a time. A poll for each reads the clock three times, and takes
//! two more locks.

use std::collections::VecDeque;
use std::ffi::CString;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::{Message, Owned};

const TAKEN_AT_ONCE: usize = 64;

/// A queue for records alone. Rebalances stay on the consumer's own, which must still be polled.
pub(crate) struct Inbox<C: ConsumerContext> {
    // Fields are dropped in order, and the consumer must outlive the rest.
    lent: Option<Owned<ffi::rd_kafka_message_t>>,
    taken: VecDeque<Owned<ffi::rd_kafka_message_t>>,
    queue: Owned<ffi::rd_kafka_queue_t>,
    consumer: Arc<BaseConsumer<C>>,
}

impl<C: ConsumerContext> Inbox<C> {
    pub(crate) fn new(consumer: Arc<BaseConsumer<C>>) -> Self {
        // SAFETY: the inbox keeps the client alive.
        let queue = unsafe { ffi::rd_kafka_queue_new(consumer.client().native_ptr()) };
        let queue = Owned(queue, ffi::rd_kafka_queue_destroy);
        Inbox { lent: None, taken: VecDeque::new(), queue, consumer }
    }

    /// Has a partition's records come here, until it is next revoked.
    pub(crate) fn attach(&self, topic: &str, partition: i32) -> KafkaResult<()> {
        let (topic, client) = (CString::new(topic)?, self.consumer.client().native_ptr());
        // SAFETY: the client and the name outlive the call, and the queue is used only if there is one.
        unsafe {
            let queue = ffi::rd_kafka_queue_get_partition(client, topic.as_ptr(), partition);
            if queue.is_null() {
                return Err(KafkaError::MessageConsumption(Code::UnknownPartition));
            }
            ffi::rd_kafka_queue_forward(Owned(queue, ffi::rd_kafka_queue_destroy).0, self.queue.0);
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.taken.is_empty()
    }

    /// Takes what has been fetched, or else waits for one record.
    pub(crate) fn fill(&mut self, timeout: Duration) {
        self.take(TAKEN_AT_ONCE, Duration::ZERO);
        if self.is_empty() && !timeout.is_zero() {
            self.take(1, timeout);
        }
    }

    /// It waits until it has `most`.
    fn take(&mut self, most: usize, timeout: Duration) {
        let room = &mut [ptr::null_mut(); TAKEN_AT_ONCE][..most];
        let timeout_ms = timeout.as_micros().div_ceil(1_000) as i32;
        // SAFETY: librdkafka writes at most that many pointers, and the messages are then ours.
        let count = unsafe {
            ffi::rd_kafka_consume_batch_queue(
                self.queue.0,
                timeout_ms,
                room.as_mut_ptr(),
                room.len(),
            )
        };
        let messages = &room[..count.max(0) as usize];
        self.taken.extend(messages.iter().map(|it| Owned(*it, ffi::rd_kafka_message_destroy)));
    }

    /// A seek voids what librdkafka still holds of a partition, but not what has been taken.
    pub(crate) fn forget(&mut self, is_void: impl Fn(&[u8], i32) -> bool) {
        self.taken.retain(|it| !it.view().is_ok_and(|it| is_void(it.topic(), it.partition())));
    }

    /// The next of those taken, or a partition's error. That its topic is gone is not among them;
    /// the cluster's watch reports that.
    pub(crate) fn pop(&mut self) -> Option<KafkaResult<Message<'_>>> {
        self.lent = self.taken.pop_front();
        self.lent.as_ref().map(Owned::view)
    }
}

impl Owned<ffi::rd_kafka_message_t> {
    fn view(&self) -> KafkaResult<Message<'_>> {
        // SAFETY: the message lives as long as its owner.
        let message = unsafe { &*self.0 };
        match message.err.into() {
            Code::NoError => Ok(Message(message)),
            code => Err(KafkaError::MessageConsumption(code)),
        }
    }
}
