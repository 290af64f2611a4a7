use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use culvert_model::Fault;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use crate::Service;
use crate::config::Kafka;

/// For one request. Short, so that a service soon says what it is waiting for.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);

/// `tuning` gives way to the user's properties, none of which touches a guarantee.
pub(super) fn settings(kafka: &Kafka, role: &str, tuning: &[(&str, &str)]) -> ClientConfig {
    let mut settings = ClientConfig::new();
    settings
        .set("client.id", kafka.name(role))
        .set("allow.auto.create.topics", "false")
        .set("socket.keepalive.enable", "true")
        .set("reconnect.backoff.max.ms", "2000")
        .set("enable.metrics.push", "false")
        .set_log_level(RDKafkaLogLevel::Warning);
    tuning.iter().for_each(|(name, value)| _ = settings.set(*name, *value));
    kafka.apply_to(&mut settings);
    // librdkafka refuses a fetch that is smaller than this. Producers set their own.
    if let Some(fetch_bytes) = settings.get("fetch.max.bytes").and_then(|it| it.parse().ok()) {
        settings.set("message.max.bytes", u32::clamp(fetch_bytes, 1_000, 1_000_000).to_string());
    }
    settings
}

pub(crate) fn consumer_settings(service: &Service, tuning: &[(&str, &str)]) -> ClientConfig {
    // Rest after a fetch that brought many records, so that a busy topic is read in few, large
    // fetches and a quiet one at once. Resting after any record would leave some partitions out
    // of the next long poll. One fetch is also about all that is held in memory.
    let usual = [
        ("queued.min.messages", "100"),
        ("fetch.queue.backoff.ms", "4"),
        ("fetch.max.bytes", "262144"),
    ];
    let mut settings = settings(&service.config.kafka, &service.name, &[&usual, tuning].concat());
    settings
        .set("group.id", service.config.kafka.name(&service.name))
        .set("group.protocol", "classic")
        .set("partition.assignment.strategy", "cooperative-sticky")
        .set("session.timeout.ms", "10000")
        .set("heartbeat.interval.ms", "1000")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        // Any other value skips records in silence.
        .set("auto.offset.reset", "error");
    settings
}

/// Asks questions, so that none waits behind a consumer's long poll.
pub(super) type Probe = BaseConsumer<Complaints>;

/// One serves a whole process, since each client has threads of its own.
#[derive(Clone, Default)]
pub(crate) struct SharedProbe(Arc<Mutex<Weak<Probe>>>);

impl SharedProbe {
    pub(super) fn get(&self, service: &Service) -> Result<Arc<Probe>, Fault> {
        let mut shared = self.0.lock();
        if let Some(probe) = shared.upgrade() {
            return Ok(probe);
        }
        let probe = settings(&service.config.kafka, &service.name, &[])
            .set("isolation.level", "read_uncommitted")
            .create_with_context(Complaints::default())
            .map_err(|error| Fault::fatal(error, "Check the kafka settings"))?;
        let probe = Arc::new(probe);
        *shared = Arc::downgrade(&probe);
        Ok(probe)
    }
}

/// Keeps librdkafka's last complaint, which names the cause that a timeout hides.
#[derive(Default)]
pub(crate) struct Complaints(Mutex<Option<Complaint>>);

struct Complaint {
    reason: String,
    /// A refusal says more than the failure to reach another of the broker's addresses.
    stands_until: Instant,
}

impl Complaints {
    /// For a client that reads no records, whose complaints only this collects.
    pub(super) fn last_of(client: &BaseConsumer<Complaints>) -> Option<String> {
        // With no time at all, a poll ends at the first log line.
        while client.poll(Duration::from_millis(2)).is_some() {}
        client.context().0.lock().as_ref().map(|complaint| complaint.reason.clone())
    }
}

impl ClientContext for Complaints {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {error}: {reason}");
        let (code, now, mut last) = (error.rdkafka_error_code(), Instant::now(), self.0.lock());
        let is_refusal = matches!(code, Some(Code::Authentication | Code::SSL));
        if is_refusal
            || (code != Some(Code::AllBrokersDown)
                && last.as_ref().is_none_or(|it| it.stands_until <= now))
        {
            let reason = reason.split(" (after ").next().unwrap_or(reason).to_owned();
            *last = Some(Complaint {
                reason,
                stands_until: if is_refusal { now + TIMEOUT } else { now },
            });
        }
    }
}

impl ConsumerContext for Complaints {}
