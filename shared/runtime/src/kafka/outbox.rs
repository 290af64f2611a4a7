//! Avro records on their way to Kafka.

use std::marker::PhantomData;
use std::ops::Range;

use culvert_model::{Fault, Reject, RejectCode, avro};
use rdkafka::producer::BaseRecord;

use super::{Confirmation, Producer, TIMEOUT, Topic, registry};
use crate::Service;

/// A topic that takes records of one type.
pub struct Output<T> {
    index: usize,
    registry_id: Option<u32>,
    pub max_record_bytes: usize,
    records: PhantomData<fn(T)>,
}

/// Collects a stage's outputs, and writes them as one batch.
pub struct Outbox {
    service: Service,
    topics: Vec<Topic>,
    producer: Option<Producer>,
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

struct Entry {
    topic: usize,
    /// Where the key does not decide.
    partition: Option<i32>,
    key: Range<usize>,
    value: Range<usize>,
}

impl Outbox {
    const FULL_BYTES: usize = 4 << 20;

    pub fn new(service: &Service) -> Outbox {
        let (topics, bytes, entries) = Default::default();
        Outbox { service: service.clone(), topics, producer: None, bytes, entries }
    }

    /// Waits for the schema registry, if one is set.
    pub fn output<T: avro::Record>(&mut self, topic: Topic) -> Result<Output<T>, Fault> {
        let registry_id =
            self.service.keep_trying(|| registry::register::<T>(&self.service, &topic))?;
        let (index, max_record_bytes) = (self.topics.len(), topic.max_record_bytes);
        self.topics.push(topic);
        Ok(Output { index, registry_id, max_record_bytes, records: PhantomData })
    }

    /// Refuses a record that its topic would.
    pub fn push<T: avro::Record>(
        &mut self,
        to: &Output<T>,
        key: &str,
        record: &T,
    ) -> Result<(), Reject> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key.as_bytes());
        let middle = self.bytes.len();
        avro::encode(record, to.registry_id, &mut self.bytes);
        let end = self.bytes.len();
        if end - start > to.max_record_bytes {
            self.bytes.truncate(start);
            let topic = &self.topics[to.index].name;
            let cause = format_args!("its record is over max.message.bytes of topic {topic}");
            return Err(RejectCode::OverLimit.because(cause));
        }
        self.entries.push(Entry {
            topic: to.index,
            partition: None,
            key: start..middle,
            value: middle..end,
        });
        Ok(())
    }

    /// For a record that cannot be set aside.
    pub fn push_or_stop<T: avro::Record>(
        &mut self,
        to: &Output<T>,
        key: &str,
        record: &T,
    ) -> Result<(), Fault> {
        self.push(to, key, record)
            .map_err(|reject| Fault::fatal(reject, "Raise it to at least 1 MB"))
    }

    pub fn push_to_every_partition<T: avro::Record>(
        &mut self,
        to: &Output<T>,
        record: &T,
    ) -> Result<(), Reject> {
        for partition in 0..self.topics[to.index].partitions {
            self.push(to, "", record)?;
            if let Some(entry) = self.entries.last_mut() {
                entry.partition = Some(partition);
            }
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= Self::FULL_BYTES
    }

    /// Forgets what was collected, and the producer, which a failure may have ended.
    pub fn discard(&mut self) {
        self.producer = None;
        self.clear();
    }

    fn clear(&mut self) {
        self.entries.clear();
        self.bytes.clear();
        self.bytes.shrink_to(2 * Self::FULL_BYTES);
    }

    /// Writes and waits, for a command, which has no loop to do that.
    pub fn flush(&mut self) -> Result<(), Fault> {
        self.send()?.wait(6 * TIMEOUT)
    }

    pub fn write(&mut self) -> Result<Confirmation, Fault> {
        let (count, metrics) = (self.entries.len(), self.service.metrics.clone());
        let confirmation = self.send()?.confirmation();
        Ok(Box::pin(async move { confirmation.await.inspect(|()| metrics.written.add(count)) }))
    }

    fn send(&mut self) -> Result<&mut Producer, Fault> {
        let new = || Producer::new(&self.service, &self.topics);
        let mut producer = self.producer.take().map_or_else(new, Ok)?;
        for Entry { topic, partition, key, value } in &self.entries {
            let record =
                BaseRecord { partition: *partition, ..BaseRecord::to(&self.topics[*topic].name) };
            producer
                .send(record.key(&self.bytes[key.clone()]).payload(&self.bytes[value.clone()]))?;
        }
        self.clear();
        Ok(self.producer.insert(producer))
    }
}
