//! Projects readings, episodes and rejects into PostGIS.

mod upkeep;

use std::sync::Arc;

use culvert_decode::Projector;
use culvert_model::{Action, Episode, Event, Fault, Keyed, Registration, Rejected};
use culvert_runtime::Service;
use culvert_runtime::consumer::{self, Offsets, Partition, Stage, Stateless};
use culvert_runtime::kafka::{self, AvroReader, Cluster, Confirmation, Record, Topic};
use culvert_store::{Batch, Change, Database, LogPartition, Move, Registered, WhenAbsent};

const READINGS: usize = 0;
const ALERTS: usize = 1;
const REJECTS: usize = 2;
const ASSETS: usize = 3;

pub fn run(service: &Service) -> Result<(), Fault> {
    let projector = service.config.projector()?;
    let mut link = Link { service, database: None, when_absent: WhenAbsent::Create };
    service.keep_trying(|| link.database())?;
    service.spawn(upkeep::run(service.config.clone()));
    let cluster = Cluster::open(service)?;
    let inputs = [
        cluster.log(kafka::READINGS)?,
        cluster.log(kafka::ALERTS)?,
        cluster.log(kafka::REJECTS)?,
        cluster.table(kafka::ASSETS)?,
        cluster.table(kafka::ACTIONS)?,
    ];
    let sink = Sink {
        link,
        inputs: &inputs,
        projector,
        events: AvroReader::new(service)?,
        episodes: AvroReader::new(service)?,
        rejects: AvroReader::new(service)?,
        registrations: AvroReader::new(service)?,
        actions: AvroReader::new(service)?,
        batch: Batch::default(),
        stored: Offsets::new(),
    };
    consumer::run(&cluster, &inputs, sink)
}

struct Link<'a> {
    service: &'a Service,
    database: Option<Arc<Database>>,
    when_absent: WhenAbsent,
}

impl Link<'_> {
    /// A connection to a schema that is whole and up to date.
    fn database(&mut self) -> Result<Arc<Database>, Fault> {
        if let Some(database) = &self.database {
            return Ok(database.clone());
        }
        let config = &self.service.config;
        let database = self.service.block_on(Database::connect(config.database_url()?))?;
        self.service.block_on(database.migrate(config.gis.srid.0, self.when_absent))?;
        self.when_absent = WhenAbsent::Wait;
        Ok(self.database.insert(Arc::new(database)).clone())
    }
}

struct Sink<'a> {
    link: Link<'a>,
    inputs: &'a [Topic],
    projector: Projector,
    events: AvroReader<Event>,
    episodes: AvroReader<Episode>,
    rejects: AvroReader<Rejected>,
    registrations: AvroReader<Registration>,
    actions: AvroReader<Action>,
    batch: Batch,
    /// What the database holds, once the write in flight has committed.
    stored: Offsets,
}

impl Stage for Sink<'_> {
    type State = Stateless;

    fn apply(&mut self, record: &Record<'_>, _: &mut Keyed<Stateless>) -> Result<(), Fault> {
        let bytes = record.value();
        let taken = match record.input {
            READINGS => {
                self.events.read(bytes)?.inspect(|it| record.holds(it)).map(|it| self.take(it))
            }
            ALERTS => self.episodes.read(bytes)?.map(|episode| self.batch.episodes.push(episode)),
            REJECTS => self.rejects.read(bytes)?.map(|rejected| self.batch.rejects.push(rejected)),
            ASSETS => self.registrations.read(bytes)?.map(|registration| {
                let projected = self.projector.place(&registration.entry);
                self.batch.registered.push(Registered { registration, projected });
            }),
            _ => self.actions.read(bytes)?.map(|action| self.batch.actions.push(action)),
        };
        if let Err(reject) = taken {
            let rejected = record.unreadable(reject);
            self.link.service.metrics.note_reject(&rejected);
            self.batch.rejects.push(rejected);
        }
        Ok(())
    }

    fn write(&mut self, offsets: &Offsets) -> Result<Confirmation, Fault> {
        let (database, metrics) = (self.link.database()?, self.link.service.metrics.clone());
        let moves: Vec<_> = (offsets.iter())
            .map(|(&at, &to)| Move {
                partition: self.in_log(at),
                from: self.stored.insert(at, to),
                to,
            })
            .collect();
        let changes = Vec::with_capacity(self.batch.changes.len() * 5 / 4);
        let batch = std::mem::replace(&mut self.batch, Batch { changes, ..Batch::default() });
        Ok(Box::pin(async move {
            let written = database.write(&batch, &moves).await?;
            metrics.written.add(written.rows);
            metrics.conflicts.add(written.conflicts);
            metrics.ignored.add(written.expired);
            written.refused.iter().for_each(|rejected| metrics.note_reject(rejected));
            Ok(())
        }))
    }

    fn discard(&mut self) {
        (self.link.database, self.batch) = Default::default();
    }

    fn stored_offsets(&mut self, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        let database = self.link.database()?;
        let in_log: Vec<_> = partitions.iter().map(|at| self.in_log(*at)).collect();
        let found = self.link.service.block_on(database.offsets(&Vec::from_iter(&in_log)))?;
        self.stored.retain(|at, _| !partitions.contains(at));
        self.stored
            .extend(partitions.iter().zip(found).filter_map(|(at, offset)| Some((*at, offset?))));
        Ok(Some(self.stored.clone()))
    }
}

impl Sink<'_> {
    fn take(&mut self, event: Event) {
        let Some(mut change) = Change::of(event) else { return };
        // The log may be older than the choice of gis.srid.
        let srid = self.link.service.config.gis.srid.0;
        if let Some(position) = &mut change.reading.position
            && position.projected.is_none_or(|point| point.epsg != srid)
        {
            position.projected = self.projector.project(position.lon, position.lat);
        }
        self.batch.changes.push(change);
    }

    fn in_log(&self, Partition { input, number }: Partition) -> LogPartition {
        let Topic { name, id, .. } = &self.inputs[input];
        LogPartition { topic: name.clone(), topic_id: *id, number }
    }
}
