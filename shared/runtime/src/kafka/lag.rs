//! How far a group has come, asked from outside it.

use culvert_model::{Fault, OrWait};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client::{Complaints, TIMEOUT, consumer_settings};
use super::{Cluster, Topic};

pub(super) struct Observer(BaseConsumer<Complaints>);

impl Observer {
    fn new(cluster: &Cluster, service: &str) -> Result<Observer, Fault> {
        let mut settings = consumer_settings(&cluster.service);
        settings.set("group.id", cluster.service.config.kafka.name(service));
        settings.create_with_context(Complaints::default()).map(Observer).or_wait_for("Kafka")
    }

    fn committed(&self, topic: &Topic) -> Result<Vec<Option<i64>>, Fault> {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&topic.name, 0, topic.partitions - 1);
        let committed = self.0.committed_offsets(partitions, TIMEOUT);
        Complaints::last_of(&self.0);
        let committed = committed.or_wait_for("Kafka")?;
        let offsets = committed.elements().into_iter().map(|entry| entry.offset().to_raw());
        Ok(offsets.map(|offset| offset.filter(|offset| *offset >= 0)).collect())
    }
}

impl Cluster {
    /// For each partition, the next offset that a service will read, if it has committed one.
    pub fn committed(&self, service: &str, topic: &Topic) -> Result<Vec<Option<i64>>, Fault> {
        Observer::new(self, service)?.committed(topic)
    }

    /// Not by the loop, so that the figure goes on rising while that is stuck.
    pub(super) fn measure_lag(&self, observer: &mut Option<Observer>) -> Result<(), Fault> {
        for topic in self.inputs.get().into_iter().flatten() {
            let asking =
                observer.take().map_or_else(|| Observer::new(self, &self.service.name), Ok)?;
            let unread = self.whole(topic)?.after(&observer.insert(asking).committed(topic)?);
            let labels = [("stage", &*self.service.name), ("topic", &*topic.name)];
            self.service.metrics.lag.set_for(&labels, unread.records() as i64);
        }
        Ok(())
    }
}
