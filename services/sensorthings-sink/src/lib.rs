//! Keeps an OGC SensorThings server in step with the readings.
//!
//! Such a server stores whatever it is sent, twice if need be. So each batch reads back the times
//! that it covers, and sends only the difference.

mod catalogue;
mod observations;
mod server;

use std::sync::Arc;

use culvert_model::{Event, Fault, Keyed, Reading, Register, Rejected};
use culvert_runtime::consumer::{self, Offsets, Partition, Stage, Stateless};
use culvert_runtime::kafka::{
    self, AvroReader, Cluster, Confirmation, Mirror, Outbox, Output, Record,
};
use culvert_runtime::{Config, Service};
use culvert_store::Change;
use tokio::sync::Mutex;

use catalogue::{Catalogue, Place};
use observations::Placed;
use server::Server;

/// About ten seconds of a server's work.
const BATCH_READINGS: usize = 5_000;

pub fn run(service: &Service) -> Result<(), Fault> {
    let server = service.keep_trying(|| Server::new(&service.config))?;
    let cluster = Cluster::open(service)?;
    let (inputs, mut outbox) = ([cluster.log(kafka::READINGS)?], Outbox::new(service));
    let rejects = outbox.output(cluster.log(kafka::REJECTS)?)?;
    let writer = Writer {
        service: service.clone(),
        server,
        catalogue: None,
        has_retried: false,
        outbox,
        rejects,
    };
    let sink = Sink {
        events: AvroReader::new(service)?,
        register: Mirror::open(&cluster)?,
        batch: Vec::new(),
        is_fresh_start: true,
        writer: Arc::new(Mutex::new(writer)),
    };
    consumer::run(&cluster, &inputs, sink)
}

pub async fn check(config: &Config) -> Result<String, Fault> {
    let things = Server::new(config)?.get("Things", &[("$top", "0"), ("$count", "true")]).await?;
    Ok(format!("things: {}", things["@iot.count"]))
}

struct Sink {
    events: AvroReader<Event>,
    register: Mirror<Register>,
    batch: Vec<Change>,
    /// After a fault or a rebalance, the server may hold what this process has not seen.
    is_fresh_start: bool,
    writer: Arc<Mutex<Writer>>,
}

impl Stage for Sink {
    type State = Stateless;

    fn apply(&mut self, record: &Record<'_>, _: &mut Keyed<Stateless>) -> Result<(), Fault> {
        // The PostGIS sink sets aside what is unreadable.
        let event = self.events.read(record.value())?.inspect(|event| record.holds(event));
        self.batch.extend(event.ok().and_then(Change::of));
        Ok(())
    }

    fn write(&mut self, _: &Offsets) -> Result<Confirmation, Fault> {
        self.register.catch_up()?;
        let placed = |change: Change| {
            let Reading { sensor_id, observed_at, .. } = &change.reading;
            let asset = self.register.whereabouts(sensor_id, *observed_at).asset();
            let asset = asset.or_else(|| self.register.asset(sensor_id));
            let place = asset.map_or_else(|| Place::unknown(sensor_id), Place::of);
            Placed { change, place }
        };
        let batch: Vec<_> = self.batch.drain(..).map(placed).collect();
        let (writer, is_fresh_start) =
            (self.writer.clone(), std::mem::take(&mut self.is_fresh_start));
        Ok(Box::pin(async move { writer.lock().await.write(batch, is_fresh_start).await }))
    }

    fn discard(&mut self) {
        (self.batch, self.is_fresh_start) = (Vec::new(), true);
    }

    fn is_full(&self) -> bool {
        self.batch.len() >= BATCH_READINGS
    }

    fn stored_offsets(&mut self, _: &[Partition]) -> Result<Option<Offsets>, Fault> {
        self.is_fresh_start = true;
        Ok(None)
    }
}

struct Writer {
    service: Service,
    server: Server,
    catalogue: Option<Catalogue>,
    has_retried: bool,
    outbox: Outbox,
    rejects: Output<Rejected>,
}

impl Writer {
    async fn write(&mut self, mut batch: Vec<Placed>, is_fresh_start: bool) -> Result<(), Fault> {
        let catalogue = match &mut self.catalogue {
            Some(catalogue) if !is_fresh_start => catalogue,
            stale => stale.insert(Catalogue::load(&self.server).await?),
        };
        if batch.is_empty() {
            return Ok(());
        }
        batch.sort_by(|a, b| a.change.reading.sensor_id.cmp(&b.change.reading.sensor_id));
        let (mut written, mut refused) =
            observations::reconcile(&self.server, catalogue, &batch).await?;
        // The server may have been at work on the last writer's request while it was being read.
        if std::mem::take(&mut catalogue.is_unproven) {
            let again = observations::reconcile(&self.server, catalogue, &batch).await?;
            (written, refused) = (written + again.0, again.1);
        }
        self.service.metrics.written.add(written);
        // A row is refused too when somebody has deleted its datastream, which starting over mends.
        let is_retry = std::mem::replace(&mut self.has_retried, false);
        if let Some(first) = refused.first().filter(|_| !is_retry) {
            self.has_retried = true;
            return Err(Fault::waiting_for(server::NAME, &first.reason));
        }
        for rejected in &refused {
            self.service.metrics.note_reject(rejected);
            self.outbox.push_or_stop(&self.rejects, &rejected.key(), rejected)?;
        }
        if refused.is_empty() {
            Ok(())
        } else {
            self.outbox.write()?.await.inspect_err(|_| self.outbox.discard())
        }
    }
}
