//! Finds a topic and its limits, or creates it with the settings that the guarantees need.

use std::time::Duration;

use culvert_model::avro::MAX_RECORD_BYTES;
use culvert_model::{Fault, OrWait};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};

use super::client::{Complaints, TIMEOUT, settings};
use super::native::Identity;
use super::{Cluster, Topic};

/// What a record and its batch add to the key, value and headers, generously.
const RECORD_OVERHEAD: usize = 512;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Log,
    SingleLog,
    Compacted { partitions: i32 },
}

impl Cluster {
    pub(super) fn find_or_create(&self, name: &str, shape: Shape) -> Result<Topic, Fault> {
        if let Some(identity) = self.identity(name)? {
            return self.topic(name, identity);
        }
        self.create(name, shape)?;
        // Brokers learn of a new topic a moment after the controller confirms it.
        for _ in 0..50 {
            match self.identity(name)? {
                Some(identity) => return self.topic(name, identity),
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        Err(Fault::waiting_for(format_args!("topic {name}"), "it is being created"))
    }

    fn create(&self, name: &str, shape: Shape) -> Result<(), Fault> {
        let kafka = &self.service.config.kafka;
        let replicas = kafka
            .replicas
            .map_or_else(|| self.usual_replicas(name), |replicas| Ok(replicas.into()))?;
        let (partitions, policy) = match shape {
            Shape::Log => (kafka.partitions.into(), "delete"),
            Shape::SingleLog => (1, "delete"),
            Shape::Compacted { partitions } => (partitions, "compact"),
        };
        let (retention, max_bytes) =
            (kafka.retention.0.as_millis().to_string(), MAX_RECORD_BYTES.to_string());
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(replicas))
            .set("cleanup.policy", policy)
            .set("message.timestamp.type", "LogAppendTime")
            .set("min.insync.replicas", if replicas >= 3 { "2" } else { "1" })
            .set("max.message.bytes", &max_bytes);
        topic = match shape {
            Shape::Log | Shape::SingleLog => {
                topic.set("retention.ms", &retention).set("retention.bytes", "-1")
            }
            // Only closed segments are compacted, and a restore reads the open one whole.
            Shape::Compacted { .. } => topic.set("segment.bytes", "16777216"),
        };
        let mut created =
            self.ask_admin(async |admin| admin.create_topics([&topic], &admin_options()).await)?;
        match created.remove(0) {
            Ok(_) => tracing::info!("created topic {name}"),
            Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((_, code)) => {
                let cause = format_args!(
                    "{code}. Create it with {partitions} partitions and cleanup.policy={policy}"
                );
                return Err(Fault::waiting_for(format_args!("topic {name}"), cause));
            }
        }
        Ok(())
    }

    pub(super) fn topic(
        &self,
        name: &str,
        Identity { id, partitions }: Identity,
    ) -> Result<Topic, Fault> {
        const KAFKA_DEFAULT: usize = 1_000_000;
        let limit = self
            .setting(ResourceSpecifier::Topic(name), "max.message.bytes")?
            .unwrap_or(KAFKA_DEFAULT);
        let max_record_bytes = limit.min(MAX_RECORD_BYTES).saturating_sub(RECORD_OVERHEAD);
        Ok(Topic { name: name.into(), id, partitions, max_record_bytes })
    }

    /// Three, or as many as the cluster has. Its own offsets topic shows how many that is meant to
    /// be while some brokers are still starting.
    fn usual_replicas(&self, topic: &str) -> Result<i32, Fault> {
        let metadata = self.probe.fetch_metadata(Some(topic), TIMEOUT).or_wait_for("Kafka")?;
        let broker =
            ResourceSpecifier::Broker(metadata.brokers().first().map_or(0, |broker| broker.id()));
        let meant = self.setting(broker, "offsets.topic.replication.factor")?.unwrap_or(1);
        Ok(metadata.brokers().len().max(meant).min(3) as i32)
    }

    /// `None` where this client may not see it.
    fn setting(&self, resource: ResourceSpecifier<'_>, name: &str) -> Result<Option<usize>, Fault> {
        let described = self
            .ask_admin(async |admin| admin.describe_configs([&resource], &admin_options()).await)?;
        let mut configs = described.into_iter().flatten();
        Ok(configs.find_map(|config| config.get(name)?.value.as_ref()?.parse().ok()))
    }

    fn ask_admin<T>(
        &self,
        request: impl AsyncFnOnce(&AdminClient<Complaints>) -> KafkaResult<T>,
    ) -> Result<T, Fault> {
        let service = &self.service;
        let connect = || {
            settings(&service.config.kafka, &service.name, &[])
                .create_with_context(Complaints::default())
                .or_wait_for("Kafka")
        };
        self.admin.with(connect, |admin| service.block_on(request(admin)).or_wait_for("Kafka"))
    }
}

fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(2 * TIMEOUT)).operation_timeout(Some(TIMEOUT))
}
