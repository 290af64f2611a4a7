//! Creates the topics that a service needs, and makes sure that they stay the same topics.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use culvert_model::avro::MAX_RECORD_BYTES;
use culvert_model::{Fault, OrWait};
use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;

use uuid::Uuid;

use super::client::{Complaints, TIMEOUT, settings};
use super::describe::{self, Identity};

use crate::Service;

const WATCH_INTERVAL: Duration = Duration::from_secs(5);

/// What a record and its batch add to the key, value and headers, generously.
const RECORD_OVERHEAD: usize = 512;

#[derive(Clone)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: Uuid,
    pub partitions: i32,
    /// For a record's key, value and headers together.
    pub max_record_bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Log,
    SingleLog,
    Compacted { partitions: i32 },
}

pub struct Cluster {
    pub(crate) service: Service,
    /// Asks questions, so that none waits behind a consumer's long poll.
    pub(super) probe: BaseConsumer<Complaints>,
    pub(super) layout: Mutex<BTreeMap<String, String>>,
    watched: Mutex<Vec<Topic>>,
    /// What the service's group reads, and so can lag behind.
    pub(crate) inputs: OnceLock<Vec<Topic>>,
}

impl Cluster {
    /// Waits for Kafka. From then on, the process stops if a topic is replaced or repartitioned.
    pub fn open(service: &Service) -> Result<Arc<Cluster>, Fault> {
        let probe = settings(&service.config.kafka, &service.name, &[])
            .set("isolation.level", "read_uncommitted")
            .create_with_context(Complaints::default())
            .map_err(|error| Fault::fatal(error, "Check the kafka settings"))?;
        let (layout, watched, inputs) = Default::default();
        let cluster =
            Arc::new(Cluster { service: service.clone(), probe, layout, watched, inputs });
        service.keep_trying(|| cluster.refresh())?;
        let (weak, span) = (Arc::downgrade(&cluster), tracing::Span::current());
        std::thread::spawn(move || span.in_scope(|| watch(&weak)));
        Ok(cluster)
    }

    /// One of Culvert's logs, by the name that follows the prefix.
    pub fn log(&self, suffix: &str) -> Result<Topic, Fault> {
        self.own_topic(suffix, Shape::Log)
    }

    /// A compacted topic of one partition, which every reader reads whole.
    pub fn table(&self, suffix: &str) -> Result<Topic, Fault> {
        self.own_topic(suffix, Shape::Compacted { partitions: 1 })
    }

    /// A log of one partition, where all writers meet.
    pub fn single_log(&self, suffix: &str) -> Result<Topic, Fault> {
        self.own_topic(suffix, Shape::SingleLog)
    }

    /// Where the service keeps the state of each partition of `input`.
    pub(crate) fn state_of(&self, input: &Topic) -> Result<Topic, Fault> {
        let suffix = format!("{}.state", self.service.name);
        let topic = self.own_topic(&suffix, Shape::Compacted { partitions: input.partitions })?;
        if topic.partitions != input.partitions {
            let cause = format_args!("{} and {} differ in partitions", topic.name, input.name);
            return Err(Fault::fatal(cause, NEW_PREFIX));
        }
        Ok(topic)
    }

    /// A topic of the user's, who may repartition it.
    pub fn foreign_log(&self, name: &str) -> Result<Topic, Fault> {
        self.service.keep_trying(|| self.find_or_create(name, Shape::Log))
    }

    fn own_topic(&self, suffix: &str, shape: Shape) -> Result<Topic, Fault> {
        let name = self.service.config.kafka.name(suffix);
        let topic = self.service.keep_trying(|| {
            let Some(first_seen) = self.recall(&name) else {
                let topic = self.find_or_create(&name, shape)?;
                let identity = Identity { id: topic.id, partitions: topic.partitions };
                return self.remember(&name, &spell(identity)).map(|()| topic);
            };
            self.topic(&name, self.unchanged(&name, &first_seen)?)
        })?;
        self.watched.lock().push(topic.clone());
        Ok(topic)
    }

    /// Fails for good if any of the service's topics is not the one that it first saw.
    pub(crate) fn verify(&self) -> Result<(), Fault> {
        let watched = self.watched.lock().clone();
        watched.iter().try_for_each(|Topic { name, id, partitions, .. }| {
            self.unchanged(name, &spell(Identity { id: *id, partitions: *partitions })).map(drop)
        })
    }

    fn unchanged(&self, name: &str, first_seen: &str) -> Result<Identity, Fault> {
        // A broker that is starting may not know a topic yet, so its absence proves nothing.
        let Some(now) = self.identity(name)? else {
            let cause = format_args!("it is gone. If it was deleted: {NEW_PREFIX}");
            return Err(Fault::waiting_for(format_args!("topic {name}"), cause));
        };
        if spell(now) == first_seen {
            return Ok(now);
        }
        let change = match first_seen.split_once(' ') {
            Some((id, was)) if id == now.id.to_string() => {
                format!("went from {was} to {} partitions", now.partitions)
            }
            _ => "was deleted and created again".to_owned(),
        };
        let cause = format_args!("topic {name} {change}, so its order and offsets no longer hold");
        Err(Fault::fatal(cause, NEW_PREFIX))
    }

    fn identity(&self, name: &str) -> Result<Option<Identity>, Fault> {
        let described = describe::identity(self.probe.client(), name);
        let complaint = Complaints::last_of(&self.probe);
        match described {
            Ok(identity) => Ok(Some(identity)),
            Err(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(None),
            Err(code) => {
                let brokers = &self.service.config.kafka.brokers;

                // Only the client's own codes are negative, and they hide the cause.
                let cause = complaint.filter(|_| (code as i32) < 0);
                let cause = cause.unwrap_or_else(|| format!("topic {name}: {code}"));
                Err(Fault::waiting_for(format_args!("Kafka at {brokers}"), cause))
            }
        }
    }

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
        let admin = self.admin()?;
        let created = self.service.block_on(admin.create_topics([&topic], &admin_options()));
        match created.or_wait_for("Kafka")?.remove(0) {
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

    fn topic(&self, name: &str, Identity { id, partitions }: Identity) -> Result<Topic, Fault> {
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
        let admin = self.admin()?;
        let described =
            self.service.block_on(admin.describe_configs([&resource], &admin_options()));
        let mut configs = described.or_wait_for("Kafka")?.into_iter().flatten();
        Ok(configs.find_map(|config| config.get(name)?.value.as_ref()?.parse().ok()))
    }

    fn admin(&self) -> Result<AdminClient<Complaints>, Fault> {
        settings(&self.service.config.kafka, &self.service.name, &[])
            .create_with_context(Complaints::default())
            .or_wait_for("Kafka")
    }

    /// The first offset that a partition holds, and the one that it will give next.
    pub(crate) fn watermarks(&self, topic: &Topic, partition: i32) -> Result<(i64, i64), Fault> {
        self.probe.fetch_watermarks(&topic.name, partition, TIMEOUT).or_wait_for("Kafka")
    }
}

const NEW_PREFIX: &str = "Start every service with a new kafka.prefix and each broker's client_id set to the one it had; the database keeps its rows";

fn spell(Identity { id, partitions }: Identity) -> String {
    format!("{id} {partitions}")
}

fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(2 * TIMEOUT)).operation_timeout(Some(TIMEOUT))
}

fn watch(cluster: &Weak<Cluster>) {
    let mut observer = None;
    loop {
        std::thread::sleep(WATCH_INTERVAL);
        let Some(cluster) = cluster.upgrade().filter(|it| !it.service.is_stopping()) else {
            return;
        };
        match cluster.verify().inspect(|()| _ = cluster.measure_lag(&mut observer)) {
            Ok(()) => cluster.service.health.clear("kafka"),
            Err(fault) if fault.is_transient() => cluster.service.health.report("kafka", &fault),
            Err(fault) => cluster.service.shutdown.fail(fault),
        }
    }
}
