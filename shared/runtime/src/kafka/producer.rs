use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use culvert_model::avro::MAX_RECORD_BYTES;
use culvert_model::{Fault, OrWait};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::oneshot;

use super::Topic;
use super::client::{Complaints, TIMEOUT, settings};
use crate::Service;

/// Resolves once a write is durable.
pub type Confirmation = Pin<Box<dyn Future<Output = Result<(), Fault>> + Send>>;

/// Writes in order, to all in-sync replicas, and waits out any outage.
///
/// Hand it one batch at a time. librdkafka has one request in flight for a partition, and spins
/// while records wait behind it.
pub struct Producer(pub(crate) ThreadedProducer<Reports>);

impl Producer {
    pub fn new<'a>(
        service: &Service,
        topics: impl IntoIterator<Item = &'a Topic>,
    ) -> Result<Producer, Fault> {
        Producer::create(producer_settings(service, topics).set("message.timeout.ms", "0"))
    }

    pub(crate) fn transactional(
        service: &Service,
        topic: &Topic,
        id: &str,
    ) -> Result<Producer, Fault> {
        let mut settings = producer_settings(service, [topic]);
        // A killed writer's successor waits this long for its partitions.
        settings.set("transactional.id", id).set("transaction.timeout.ms", "20000");
        Producer::create(&settings)?
            .within(2 * TIMEOUT, |client| client.init_transactions(2 * TIMEOUT))
    }

    /// A transaction call can wait for ever when its coordinator dies, whatever its own timeout.
    /// The producer is then abandoned, and the next with its id fences it.
    pub(crate) fn within(
        self,
        limit: Duration,
        call: impl FnOnce(&ThreadedProducer<Reports>) -> KafkaResult<()> + Send + 'static,
    ) -> Result<Producer, Fault> {
        let (done, outcome) = std::sync::mpsc::channel();
        std::thread::spawn(move || done.send(call(&self.0).map(|()| self)).is_ok());
        outcome
            .recv_timeout(limit + Duration::from_secs(1))
            .or_wait_for("Kafka")?
            .or_wait_for("Kafka")
    }

    fn create(settings: &ClientConfig) -> Result<Producer, Fault> {
        settings.create_with_context(Reports::default()).map(Producer).or_wait_for("Kafka")
    }

    /// Queues a record that holds a [`Delivery::ticket`].
    pub fn send(&self, mut record: BaseRecord<'_, [u8], [u8], Arc<Ticket>>) -> Result<(), Fault> {
        let mut full_since = None;
        while let Err((error, returned)) = self.0.send(record) {
            let is_full = error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull);
            if !is_full || full_since.get_or_insert_with(Instant::now).elapsed() > TIMEOUT {
                let cause =
                    self.0.client().fatal_error().map_or(error.to_string(), |fatal| fatal.1);
                return Err(Fault::waiting_for(format_args!("topic {}", returned.topic), cause));
            }
            std::thread::sleep(Duration::from_millis(1));
            record = returned;
        }
        Ok(())
    }
}

fn producer_settings<'a>(
    service: &Service,
    topics: impl IntoIterator<Item = &'a Topic>,
) -> ClientConfig {
    // A topic's limit applies to whole batches.
    let batch_size =
        topics.into_iter().map(|topic| topic.max_record_bytes).fold(1_000_000, usize::min);
    // Callers hand over whole batches.
    let tuning = [("compression.codec", "lz4"), ("linger.ms", "2")];
    let mut settings = settings(&service.config.kafka, &service.name, &tuning);
    settings
        .set("acks", "all")
        .set("enable.idempotence", "true")
        // The same partitions as Java clients choose.
        .set("partitioner", "murmur2_random")
        .set("batch.size", batch_size.max(1).to_string())
        .set("message.max.bytes", MAX_RECORD_BYTES.to_string())
        .set("queue.buffering.max.messages", "0")
        .set("queue.buffering.max.kbytes", "131072");
    settings
}

/// Follows a group of records until Kafka has confirmed them all.
pub struct Delivery {
    ticket: Arc<Ticket>,
    outcome: oneshot::Receiver<Option<KafkaError>>,
}

/// Each record holds a share. The outcome is sent when the last is given up.
pub struct Ticket {
    failure: OnceLock<KafkaError>,
    outcome: Option<oneshot::Sender<Option<KafkaError>>>,
}

impl Delivery {
    #[expect(clippy::new_without_default)]
    pub fn new() -> Delivery {
        let (sender, outcome) = oneshot::channel();
        Delivery {
            ticket: Arc::new(Ticket { failure: OnceLock::new(), outcome: Some(sender) }),
            outcome,
        }
    }

    pub fn ticket(&self) -> Arc<Ticket> {
        self.ticket.clone()
    }

    pub(crate) fn wait(self, service: &Service, limit: Duration) -> Result<(), Fault> {
        let confirmed = async { tokio::time::timeout(limit, self.confirmation()).await };
        service.block_on(confirmed).or_wait_for("Kafka")?
    }

    pub fn confirmation(self) -> Confirmation {
        let outcome = self.outcome;
        Box::pin(async {
            outcome.await.or_wait_for("Kafka")?.map_or(Ok(()), Err).or_wait_for("Kafka")
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // Nobody is listening if the write was abandoned.
        _ = self.outcome.take().map(|outcome| outcome.send(self.failure.take()));
    }
}

#[derive(Default)]
pub(crate) struct Reports(Complaints);

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Arc<Ticket>;

    fn delivery(&self, result: &DeliveryResult<'_>, ticket: Arc<Ticket>) {
        if let Err((error, _)) = result {
            ticket.failure.get_or_init(|| error.clone());
        }
    }
}
