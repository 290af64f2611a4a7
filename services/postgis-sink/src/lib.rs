//! Projects readings, episodes and rejects into PostGIS.

mod upkeep;

use culvert_decode::Projector;
use culvert_model::{Action, Episode, Event, Fault, Keyed, Registration, Rejected};
use culvert_runtime::Service;
use culvert_runtime::consumer::{self, Offsets, Partition, Projection, Stage, Stateless};
use culvert_runtime::kafka::{self, AvroReader, Cluster, Confirmation, Record};
use culvert_store::{Batch, Change, Registered};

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
        batch: Batch::default(),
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
    batch: Batch,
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
            self.service.metrics.note_reject(&rejected);
            self.batch.rejects.push(rejected);
        }
        Ok(())
    }

    fn write(&mut self, offsets: &Offsets) -> Result<Confirmation, Fault> {
        let changes = Vec::with_capacity(self.batch.changes.len() * 5 / 4);
        let batch = std::mem::replace(&mut self.batch, Batch { changes, ..Batch::default() });
        self.projection.write(batch, offsets)
    }

    fn discard(&mut self) {
        self.projection.disconnect();
        self.batch = Batch::default();
    }

    fn stored_offsets(&mut self, partitions: &[Partition]) -> Result<Option<Offsets>, Fault> {
        self.projection.read_offsets(partitions).map(Some)
    }
}

impl Sink<'_> {
    fn take(&mut self, event: Event) {
        let Some(mut change) = Change::of(event) else { return };
        // The log may be older than the choice of gis.srid.
        let srid = self.service.config.gis.srid.0;
        if let Some(position) = &mut change.reading.position
            && position.projected.is_none_or(|point| point.epsg != srid)
        {
            position.projected = self.projector.project(position.lon, position.lat);
        }
        self.batch.changes.push(change);
    }
}
