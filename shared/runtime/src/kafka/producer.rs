use std::pin::Pin;
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use culvert_model::avro::MAX_RECORD_BYTES;
use culvert_model::{Fault, OrWait};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, ProducerContext, PurgeConfig};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::oneshot;

use super::client::{Complaints, TIMEOUT, settings};
use super::{LAYOUT, Topic, native};
use crate::{Service, clock};

/// How soon a wait notices that a record was refused, or that nobody wants the answer.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// Resolves once a write is durable.
pub type Confirmation = Pin<Box<dyn Future<Output = Result<(), Fault>> + Send>>;

/// Writes in order, to all in-sync replicas, and waits out any outage.
///
/// It takes one batch at a time: send its records, then await their confirmation. After a fault,
/// make another.
pub struct Producer {
    pub(crate) client: Arc<BaseProducer<Failures>>,
    waiter: Option<Waiter>,
    /// When the batch got its first record, which spares librdkafka a look at the clock for each.
    opened_at_ms: Option<i64>,
}

impl Producer {
    pub fn new<'a>(
        service: &Service,
        topics: impl IntoIterator<Item = &'a Topic>,
    ) -> Result<Producer, Fault> {
        let mut settings = producer_settings(service, topics);
        let producer = Producer::create(settings.set("message.timeout.ms", "0"))?;
        // librdkafka asks for its producer id after 500 ms, or when metadata comes while a broker is
        // up. The first answer only names the brokers.
        let (client, topic) = (producer.client.client(), service.config.kafka.name(LAYOUT));
        _ = (0..2).try_for_each(|_| client.fetch_metadata(Some(&topic), LOOK_EVERY).map(drop));
        Ok(producer)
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
        call: impl FnOnce(&BaseProducer<Failures>) -> KafkaResult<()> + Send + 'static,
    ) -> Result<Producer, Fault> {
        let (done, outcome) = mpsc::channel();
        std::thread::spawn(move || done.send(call(&self.client).map(|()| self)).is_ok());
        outcome
            .recv_timeout(limit + Duration::from_secs(1))
            .or_wait_for("Kafka")?
            .or_wait_for("Kafka")
    }

    fn create(settings: &ClientConfig) -> Result<Producer, Fault> {
        let client = settings.create_with_context(Failures::default()).or_wait_for("Kafka")?;
        Ok(Producer { client: Arc::new(client), waiter: None, opened_at_ms: None })
    }

    /// Adds a record to the batch.
    pub fn send(&mut self, record: BaseRecord<'_, [u8], [u8]>) -> Result<(), Fault> {
        let timestamp = *self.opened_at_ms.get_or_insert_with(|| clock::now().0 / 1_000);
        let queued = match self.client.send(record.timestamp(timestamp)) {
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), record)) => {
                self.wait(3 * TIMEOUT)?;
                self.opened_at_ms = Some(timestamp);
                self.client.send(record)
            }
            queued => queued,
        };
        queued.map_err(|(error, record)| {
            let cause = self.client.client().fatal_error().map_or(error.to_string(), |it| it.1);
            Fault::waiting_for(format_args!("topic {}", record.topic), cause)
        })
    }

    /// librdkafka's complaints pile up in a producer that is neither used nor attended.
    pub(crate) fn attend(&self) -> Result<(), Fault> {
        check(&self.client)
    }

    /// Ends the batch.
    pub fn confirmation(&mut self) -> Confirmation {
        if self.opened_at_ms.take().is_none() {
            return Box::pin(std::future::ready(self.attend()));
        }
        let (done, outcome) = oneshot::channel();
        _ = self
            .waiter
            .get_or_insert_with(|| start_waiter(Arc::downgrade(&self.client)))
            .send(done);
        Box::pin(async { outcome.await.or_wait_for("Kafka")? })
    }

    /// Ends the batch, and waits for it on this thread.
    pub(crate) fn wait(&mut self, limit: Duration) -> Result<(), Fault> {
        let started_at = Instant::now();
        self.opened_at_ms = None;
        deliver(&self.client, || started_at.elapsed() < limit)
    }
}

impl Drop for Producer {
    /// A wait may hold the client a moment longer, but nothing of its batch may follow a successor's.
    fn drop(&mut self) {
        self.client.purge(PurgeConfig::default().queue().inflight());
    }
}

type Waiter = mpsc::Sender<oneshot::Sender<Result<(), Fault>>>;

/// A thread of its own, since one from a pool could have another service's niceness.
fn start_waiter(client: Weak<BaseProducer<Failures>>) -> Waiter {
    let (waiter, asked): (Waiter, _) = mpsc::channel();
    std::thread::spawn(move || {
        while let Some((done, client)) = asked.recv().ok().zip(client.upgrade()) {
            let delivered = deliver(&client, || !done.is_closed());
            drop(client);
            _ = done.send(delivered);
        }
    });
    waiter
}

/// A refused record counts as held until a poll has reported it, so none can pass unseen.
fn deliver(client: &BaseProducer<Failures>, is_wanted: impl Fn() -> bool) -> Result<(), Fault> {
    loop {
        let holds_none = native::flush(client.client(), LOOK_EVERY);
        check(client)?;
        if holds_none {
            return Ok(());
        }
        if !is_wanted() {
            return Err(Fault::waiting_for("Kafka", "it has not confirmed the records"));
        }
    }
}

fn check(client: &BaseProducer<Failures>) -> Result<(), Fault> {
    for _ in 0..native::events_waiting(client.client()) {
        client.poll(Duration::ZERO);
    }
    client.context().first.lock().clone().map_or(Ok(()), Err).or_wait_for("Kafka")
}

fn producer_settings<'a>(
    service: &Service,
    topics: impl IntoIterator<Item = &'a Topic>,
) -> ClientConfig {
    // A topic's limit applies to whole batches.
    let batch_size =
        topics.into_iter().map(|topic| topic.max_record_bytes).fold(1_000_000, usize::min);
    // A batch leaves when it ends, in one request for each partition. librdkafka has only one in
    // flight, and spins while further records wait behind it.
    let tuning = [("compression.codec", "lz4"), ("linger.ms", "500")];
    let mut settings = settings(&service.config.kafka, &service.name, &tuning);
    settings
        .set("acks", "all")
        .set("enable.idempotence", "true")
        .set("delivery.report.only.error", "true")
        // The same partitions as Java clients choose.
        .set("partitioner", "murmur2_random")
        .set("batch.size", batch_size.max(1).to_string())
        .set("message.max.bytes", MAX_RECORD_BYTES.to_string())
        .set("queue.buffering.max.messages", "0")
        .set("queue.buffering.max.kbytes", "131072");
    settings
}

#[derive(Default)]
pub(crate) struct Failures {
    first: Mutex<Option<KafkaError>>,
    complaints: Complaints,
}

impl ClientContext for Failures {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.first.lock().get_or_insert_with(|| error.clone());
        }
    }
}
