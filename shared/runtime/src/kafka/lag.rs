//! How far a group has come.

use std::sync::Arc;

use culvert_model::{Fault, OrWait};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};

use super::client::{Complaints, TIMEOUT, consumer_settings};
use super::{Cluster, Topic};

/// A consumer with the group's id, whether or not it has joined.
pub trait Observer: Send + Sync {
    /// For each partition, the next offset that the group will read, if it has committed one.
    fn next_offsets(&self, topic: &Topic) -> Result<Vec<Option<i64>>, Fault>;
}

impl<C: ConsumerContext> Observer for BaseConsumer<C> {
    fn next_offsets(&self, topic: &Topic) -> Result<Vec<Option<i64>>, Fault> {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&topic.name, 0, topic.partitions - 1);
        let committed = self.committed_offsets(partitions, TIMEOUT).or_wait_for("Kafka")?;
        let offsets = committed.elements().into_iter().map(|entry| entry.offset().to_raw());
        Ok(offsets.map(|offset| offset.filter(|offset| *offset >= 0)).collect())
    }
}

impl Cluster {
    /// Sees how far a service has come, without joining its group.
    pub fn observer(&self, service: &str) -> Result<Arc<dyn Observer>, Fault> {
        let consumer: BaseConsumer<_> = consumer_settings(&self.service, &[])
            .set("group.id", self.service.config.kafka.name(service))
            .create_with_context(Complaints::default())
            .or_wait_for("Kafka")?;
        Ok(Arc::new(consumer))
    }

    /// Not by the loop, so that the figure goes on rising while that is stuck.
    pub(super) fn measure_lag(&self) -> Result<(), Fault> {
        let Some(inputs) = self.inputs.get() else { return Ok(()) };
        // Held throughout, so that a member that is leaving is not kept open from here.
        let mut kept = self.own_observer.lock();
        let observer = kept.take().map_or_else(|| self.observer(&self.service.name), Ok)?;
        let observer = kept.insert(observer);
        for topic in inputs.iter().take_while(|_| !self.service.is_stopping()) {
            let unread = self.whole(topic)?.after(&observer.next_offsets(topic)?);
            let labels = [("stage", &*self.service.name), ("topic", &*topic.name)];
            self.service.metrics.lag.set_for(&labels, unread.records() as i64);
        }
        Ok(())
    }
}
