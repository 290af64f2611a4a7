//! Writes MQTT messages into the user's own tables.

mod mapping;
mod message;
mod schedule;

use std::sync::Arc;

use culvert_decode::Message;
use culvert_model::{Fault, Keyed, RejectCode, Rejected};
use culvert_runtime::consumer::{self, Offsets, Partition, Projection, Stage, Stateless};
use culvert_runtime::kafka::{self, Cluster, Confirmation, Record};
use culvert_runtime::{Config, Service};
use culvert_store::{Batch, UserRow};

use mapping::Mapping;
use message::Parts;
use schedule::Schedule;

const ONLY: Partition = Partition { input: 0, number: 0 };

pub fn run(service: &Service) -> Result<(), Fault> {
    if service.config.tables.is_empty() {
        return Err(Fault::fatal(
            "table-sink has no table to write to",
            "Add a [tables.NAME] section",
        ));
    }
    let cluster = Cluster::open(service)?;
    let inputs = [cluster.single_log(kafka::TABLES)?];
    let projection = Projection::open(&cluster, &inputs)?;
    let sink = Sink {
        service,
        projection,
        mappings: Vec::new(),
        schedule: Schedule::default(),
        rejects: Vec::new(),
    };
    consumer::run(&cluster, &inputs, sink)
}

/// Whether each mapping fits its table.
pub async fn check(config: &Config) -> Result<String, Fault> {
    let database = config.connect_database().await?;
    Ok(format!("mappings: {}", Mapping::all(config, &database).await?.len()))
}

struct Sink<'a> {
    service: &'a Service,
    projection: Projection<'a>,
    mappings: Vec<Mapping<'a>>,
    schedule: Schedule,
    rejects: Vec<Rejected>,
}

impl Stage for Sink<'_> {
    type State = Stateless;

    fn apply(&mut self, record: &Record<'_>, _: &mut Keyed<Stateless>) -> Result<(), Fault> {
        // An insert is not safe to repeat, so only the database's own offset counts.
        if self.projection.stored.get(&ONLY).is_some_and(|stored| record.offset() < *stored) {
            return Ok(());
        }
        let read = record.raw_headers().and_then(|(topic, receipt)| {
            Ok((receipt, Message::of(topic, receipt, record.value())?))
        });
        let (receipt, message) = match read {
            Ok(read) => read,
            Err(reject) => {
                self.set_aside(record.unreadable(reject));
                return Ok(());
            }
        };
        // Every subscription replays it.
        if message.retained {
            self.service.metrics.ignored.add(1);
            return Ok(());
        }
        let unrouted = RejectCode::NoRoute.because("no [tables.NAME] section matches the topic");
        let whole = Arc::new(Rejected {
            mqtt_topic: message.topic.to_owned(),
            ..Rejected::new(receipt.source(), message.payload, unrouted.clone())
        });
        let broker = self
            .service
            .config
            .routes
            .iter()
            .find(|route| route.name == receipt.route)
            .map(|route| &route.broker);
        let (parts, mut refused, mut is_taken) = (Parts::new(message), Vec::new(), false);
        for mapping in self.mappings.iter_mut().filter(|it| it.takes(broker, message.topic)) {
            is_taken = true;
            match mapping.row(&parts) {
                Ok(row) => self.schedule.add(
                    row.statement,
                    row.order,
                    UserRow { json: row.json, message: whole.clone(), part: mapping.name.clone() },
                ),
                Err(reject) => refused.push(whole.for_part(&mapping.name, reject)),
            }
        }
        refused.extend((!is_taken).then(|| whole.for_part("tables", unrouted)));
        refused.into_iter().for_each(|rejected| self.set_aside(rejected));
        Ok(())
    }

    fn write(&mut self, offsets: &Offsets) -> Result<Confirmation, Fault> {
        let never_back = |(at, next): (&Partition, &i64)| {
            (*at, *next.max(self.projection.stored.get(at).unwrap_or(next)))
        };
        let offsets = offsets.iter().map(never_back).collect();
        let (user_rows, rejects) =
            (std::mem::take(&mut self.schedule).into_rows(), std::mem::take(&mut self.rejects));
        let batch = Batch { user_rows, rejects, ..Batch::default() };
        self.projection.write([(ONLY, batch)].into(), &offsets)
    }

    fn discard(&mut self) {
        self.projection.disconnect();
        (self.schedule, self.rejects) = Default::default();
    }

    /// Comes before any record and after any fault, so the tables are checked here.
    fn stored_offsets(&mut self, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        let database = self.projection.database()?;
        self.mappings = self.service.block_on(Mapping::all(&self.service.config, &database))?;
        self.projection.read_offsets(partitions).map(Some)
    }
}

impl Sink<'_> {
    fn set_aside(&mut self, rejected: Rejected) {
        self.service.metrics.note_reject(&rejected);
        self.rejects.push(rejected);
    }
}
