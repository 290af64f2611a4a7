//! The topics that a service needs, and a watch that they stay the same topics.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use culvert_model::{Fault, OrWait};
use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use uuid::Uuid;

use super::client::{Complaints, Probe, TIMEOUT};
use super::create::Shape;
use super::lag::Observer;
use super::native::{self, Identity};
use super::spare::Spare;
use super::{LAYOUT, Producer};
use crate::Service;

const WATCH_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: Uuid,
    pub partitions: i32,
    /// For a record's key, value and headers together.
    pub max_record_bytes: usize,
}

pub struct Cluster {
    pub(crate) service: Service,
    pub(super) probe: Arc<Probe>,
    pub(super) admin: Spare<AdminClient<Complaints>>,
    pub(super) layout_writer: Spare<Producer>,
    pub(super) layout: Mutex<BTreeMap<String, String>>,
    watched: Mutex<Vec<Topic>>,
    /// What the service's group reads, and so can lag behind.
    pub(crate) inputs: OnceLock<Vec<Topic>>,
    /// The service's own consumer, once it has one.
    pub(crate) own_observer: Mutex<Option<Arc<dyn Observer>>>,
}

impl Cluster {
    /// Waits for Kafka. From then on, the process stops if a topic is replaced or repartitioned.
    pub fn open(service: &Service) -> Result<Arc<Cluster>, Fault> {
        Cluster::new(service)?.start()
    }

    /// For a report, which must not leave topics under a mistyped prefix.
    pub fn open_used(service: &Service) -> Result<Arc<Cluster>, Fault> {
        let (cluster, kafka) = (Cluster::new(service)?, &service.config.kafka);
        if service.keep_trying(|| cluster.identity(&kafka.name(LAYOUT)))?.is_none() {
            let cause = format_args!("nothing has run with kafka.prefix {:?}", kafka.prefix);
            return Err(Fault::fatal(cause, "Correct it, or start `culvert run all`"));
        }
        cluster.start()
    }

    fn new(service: &Service) -> Result<Cluster, Fault> {
        Ok(Cluster {
            service: service.clone(),
            probe: service.probe.get(service)?,
            admin: Spare::default(),
            layout_writer: Spare::default(),
            layout: Mutex::default(),
            watched: Mutex::default(),
            inputs: OnceLock::new(),
            own_observer: Mutex::default(),
        })
    }

    fn start(self) -> Result<Arc<Cluster>, Fault> {
        self.service.keep_trying(|| self.refresh())?;
        let cluster = Arc::new(self);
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

    pub(super) fn identity(&self, name: &str) -> Result<Option<Identity>, Fault> {
        let described = native::identity(self.probe.client(), name);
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

    /// The first offset that a partition holds, and the one that it will give next.
    pub(crate) fn watermarks(&self, topic: &Topic, partition: i32) -> Result<(i64, i64), Fault> {
        self.probe.fetch_watermarks(&topic.name, partition, TIMEOUT).or_wait_for("Kafka")
    }
}

const NEW_PREFIX: &str = "Start every service with a new kafka.prefix and each broker's client_id set to the one it had; the database keeps its rows";

fn spell(Identity { id, partitions }: Identity) -> String {
    format!("{id} {partitions}")
}

fn watch(cluster: &Weak<Cluster>) {
    loop {
        std::thread::sleep(WATCH_INTERVAL);
        let Some(cluster) = cluster.upgrade().filter(|it| !it.service.is_stopping()) else {
            return;
        };
        cluster.admin.drop_if_unused_for(WATCH_INTERVAL / 2);
        cluster.layout_writer.drop_if_unused_for(WATCH_INTERVAL / 2);
        match cluster.verify().inspect(|()| _ = cluster.measure_lag()) {
            Ok(()) => cluster.service.health.clear("kafka"),
            Err(fault) if fault.is_transient() => cluster.service.health.report("kafka", &fault),
            Err(fault) => cluster.service.shutdown.fail(fault),
        }
    }
}
