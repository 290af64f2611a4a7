use std::collections::BTreeSet;

use culvert_model::{Fault, OrWait};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Complaints, TIMEOUT, consumer_settings};
use super::{Cluster, Record, Topic};

impl Cluster {
    /// Reads all that has been committed to these partitions, outside any group.
    pub(crate) fn scan(
        &self,
        topic: &Topic,
        partitions: &[i32],
        mut each: impl FnMut(&Record<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut ends = Vec::new();
        for &partition in partitions {
            let (first, end) = self.watermarks(topic, partition)?;
            ends.extend((first < end).then_some((partition, end)));
        }
        if ends.is_empty() {
            return Ok(());
        }
        let reader: BaseConsumer<Complaints> = consumer_settings(&self.service)
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .set("fetch.max.bytes", "4194304")
            .create_with_context(Complaints::default())
            .or_wait_for("Kafka")?;
        let what = format!("topic {}", topic.name);
        let mut assignment = TopicPartitionList::new();
        for &(partition, end) in &ends {
            // This reader sees the end as the start of the first open transaction.
            if reader.fetch_watermarks(&topic.name, partition, TIMEOUT).or_wait_for(&what)?.1 < end
            {
                return Err(Fault::waiting_for(
                    what,
                    "its last writer's transaction is still open",
                ));
            }
            assignment
                .add_partition_offset(&topic.name, partition, Offset::Beginning)
                .or_wait_for(&what)?;
        }
        reader.assign(&assignment).or_wait_for(&what)?;

        let mut unread: BTreeSet<_> = ends.iter().map(|(partition, _)| *partition).collect();
        while !unread.is_empty() {
            match reader.poll(2 * TIMEOUT) {
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(unread.remove(&partition)),
                Some(message) => each(&Record::new(0, message.or_wait_for(&what)?))?,
                None => return Err(Fault::waiting_for(what, "reading it timed out")),
            }
        }
        Ok(())
    }
}
