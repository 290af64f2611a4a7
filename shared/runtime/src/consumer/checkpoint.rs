//! State lives in a compacted topic, partition for partition beside its input. Changed entries
//! and the input's offsets commit in one transaction, so they always describe the same moment.

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_model::{Fault, Keyed, OrWait};
use rdkafka::producer::{BaseRecord, Producer as _};
use uuid::Uuid;

use super::group::Group;
use super::{Offsets, Partition, State};
use crate::kafka::{Cluster, Producer, Topic};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Checkpoints<'a> {
    cluster: &'a Cluster,
    topic: Topic,
    /// Unique to the process: group membership, not this id, fences a replaced writer.
    transactional_id: String,
    producer: Option<Producer>,
    /// A transaction may still be open, and would block a restore until it timed out.
    is_unsettled: bool,
}

impl<'a> Checkpoints<'a> {
    pub(super) fn new(cluster: &'a Cluster, input: &Topic) -> Result<Self, Fault> {
        let topic = cluster.state_of(input)?;
        let transactional_id = format!("{}.{}", topic.name, Uuid::new_v4().simple());
        Ok(Checkpoints { cluster, topic, transactional_id, producer: None, is_unsettled: false })
    }

    /// Ends a transaction that a fault left open. A new producer with the same id does that.
    pub(super) fn settle(&mut self) -> Result<(), Fault> {
        if self.is_unsettled {
            self.producer = Some(self.new_producer()?);
            self.is_unsettled = false;
        }
        Ok(())
    }

    pub(super) fn attend(&self) -> Result<(), Fault> {
        self.producer.as_ref().map_or(Ok(()), Producer::attend)
    }

    fn new_producer(&self) -> Result<Producer, Fault> {
        Producer::transactional(&self.cluster.service, &self.topic, &self.transactional_id)
    }

    pub(super) fn restore<S: State>(
        &self,
        partitions: &[Partition],
    ) -> Result<BTreeMap<i32, Keyed<S>>, Fault> {
        let numbers: Vec<_> =
            (partitions.iter().filter(|it| it.input == 0)).map(|it| it.number).collect();
        let mut restored = BTreeMap::<_, Keyed<S>>::new();
        self.cluster.scan(&self.topic, &numbers, |record| {
            let key = String::from_utf8_lossy(record.key());
            let value = (!record.value().is_empty())
                .then(|| S::decode(record.value()))
                .transpose()
                .map_err(|cause| {
                    let cause =
                        format_args!("the state of {key:?} in {}: {cause}", self.topic.name);
                    Fault::fatal(cause, "Run the release that wrote it, or a later one")
                })?;
            restored.entry(record.partition()).or_default().restore(&key, value);
            Ok(())
        })?;
        Ok(restored)
    }

    pub(super) fn commit<'s, S: State + 's>(
        &mut self,
        states: impl Iterator<Item = (i32, &'s mut Keyed<S>)>,
        offsets: &Offsets,
        group: &Group<'_>,
    ) -> Result<(), Fault> {
        let mut producer = self.producer.take().map_or_else(|| self.new_producer(), Ok)?;
        self.is_unsettled = true;
        producer.client.begin_transaction().or_wait_for("Kafka")?;
        let mut bytes = Vec::new();
        for (partition, state) in states {
            state.save_changes(|key, value| {
                bytes.clear();
                if let Some(value) = value {
                    value.encode(&mut bytes);
                }
                // With no value, it tells compaction to drop the key.
                let payload = value.map(|_| bytes.as_slice());
                let record = BaseRecord { payload, ..BaseRecord::to(&self.topic.name) };
                producer.send(record.partition(partition).key(key.as_bytes()))
            })?;
        }
        producer.wait(TRANSACTION_TIMEOUT)?;
        let (offsets, generation) = (group.list(offsets)?, group.generation()?);
        let producer = producer.within(TRANSACTION_TIMEOUT, move |client| {
            client.send_offsets_to_transaction(&offsets, &generation, TRANSACTION_TIMEOUT)?;
            client.commit_transaction(TRANSACTION_TIMEOUT)
        })?;
        (self.producer, self.is_unsettled) = (Some(producer), false);
        Ok(())
    }
}
