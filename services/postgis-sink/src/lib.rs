//! Projects readings, episodes and rejects into PostGIS.

mod upkeep;

use std::time::Duration;

use culvert_decode::Projector;
use culvert_model::{Action, Episode, Event, Fault, Keyed, Registration, Rejected};
use culvert_runtime::Service;
use culvert_runtime::consumer::{self, Batches, Offsets, Partition, Projection, Stage, Stateless};
use culvert_runtime::kafka::{self, AvroReader, Cluster, Confirmation, Record};
use culvert_store::{Change, Packed, Registered};

const READINGS: usize = 0;
const ALERTS: usize = 1;
const REJECTS: usize = 2;
const ASSETS: usize = 3;

pub fn run(service: &Service) -> Result<(), Fault> {
    let projector = service.config.projector()?;
    service.config.database_url()?;
    let cluster = Cluster::open(service)?;
    let inputs = [
        cluster.log(kafka::READINGS)?,
        cluster.log(kafka::ALERTS)?,
        cluster.log(kafka::REJECTS)?,
        cluster.table(kafka::ASSETS)?,
        cluster.table(kafka::ACTIONS)?,
    ];
    let projection = Projection::open(&cluster, &inputs)?;
    service.spawn(upkeep::run(service.config.clone()));
    let sink = Sink {
        service,
        projection,
        projector,
        events: AvroReader::new(service)?,
        episodes: AvroReader::new(service)?,
        rejects: AvroReader::new(service)?,
        registrations: AvroReader::new(service)?,
        actions: AvroReader::new(service)?,
        batches: Batches::new(),
    };
    consumer::run(&cluster, &inputs, sink)
}

struct Sink<'a> {
    service: &'a Service,
    projection: Projection<'a>,
    projector: Projector,
    events: AvroReader<Event>,
    episodes: AvroReader<Episode>,
    rejects: AvroReader<Rejected>,
    registrations: AvroReader<Registration>,
    actions: AvroReader<Action>,
    batches: Batches,
}

impl Stage for Sink<'_> {
    type State = Stateless;
    /// Each batch also rewrites the latest state of every sensor in it.
    const BATCH_RECORDS: usize = 30_000;
    /// So that each connection has its next transaction waiting.
    const WRITES_IN_FLIGHT: usize = 3;
    /// The normaliser's batches come whole.
    const LULL: Duration = Duration::from_millis(15);

    fn apply(&mut self, record: &Record<'_>, _: &mut Keyed<Stateless>) -> Result<(), Fault> {
        let partition = Partition { input: record.input, number: record.partition() };
        let (bytes, batch) = (record.value(), self.batches.entry(partition).or_default());
        let taken = match record.input {
            READINGS => self.events.read(bytes)?.map(|event| {
                record.holds(&event);
                let srid = self.service.config.gis.srid.0;
                batch
                    .changes
                    .extend(Change::of(event).map(|it| pack(it, &mut self.projector, srid)));
            }),
            ALERTS => self.episodes.read(bytes)?.map(|episode| batch.episodes.push(episode)),
            REJECTS => self.rejects.read(bytes)?.map(|rejected| batch.rejects.push(rejected)),
            ASSETS => self.registrations.read(bytes)?.map(|registration| {
                let projected = self.projector.place(&registration.entry);
                batch.registered.push(Registered { registration, projected });
            }),
            _ => self.actions.read(bytes)?.map(|action| batch.actions.push(action)),
        };
        if let Err(reject) = taken {
            let rejected = record.unreadable(reject);
            self.service.metrics.note_reject(&rejected);
            batch.rejects.push(rejected);
        }
        Ok(())
    }

    fn write(&mut self, offsets: &Offsets) -> Result<Confirmation, Fault> {
        self.projection.write(std::mem::take(&mut self.batches), offsets)
    }

    fn discard(&mut self) {
        self.projection.disconnect();
        self.batches.clear();
    }

    fn stored_offsets(&mut self, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        self.projection.read_offsets(partitions).map(Some)
    }
}

fn pack(mut change: Change, projector: &mut Projector, srid: i32) -> Packed {
    // The log may be older than the choice of gis.srid.
    if let Some(position) = &mut change.reading.position
        && position.projected.is_none_or(|point| point.epsg != srid)
    {
        position.projected = projector.project(position.lon, position.lat);
    }
    change.into()
}
