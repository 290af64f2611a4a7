//! Turns readings into alarm episodes.

use culvert_model::{Body, Episode, Event, Fault, Keyed};
use culvert_rules::Sensor;
use culvert_runtime::Service;
use culvert_runtime::consumer::{self, Offsets, Stage};
use culvert_runtime::kafka::{self, AvroReader, Cluster, Confirmation, Outbox, Output, Record};

pub fn run(service: &Service) -> Result<(), Fault> {
    let cluster = Cluster::open(service)?;
    let inputs = [cluster.log(kafka::READINGS)?];
    let mut outbox = Outbox::new(service);
    let episodes = outbox.output(cluster.log(kafka::ALERTS)?)?;
    let events = AvroReader::new(service)?;
    consumer::run(&cluster, &inputs, Alerts { service, events, outbox, episodes })
}

struct Alerts<'a> {
    service: &'a Service,
    events: AvroReader<Event>,
    outbox: Outbox,
    episodes: Output<Episode>,
}

impl Stage for Alerts<'_> {
    type State = Sensor;

    fn apply(&mut self, record: &Record<'_>, sensors: &mut Keyed<Sensor>) -> Result<(), Fault> {
        // The sink sets aside what is unreadable. Repairs are passed over, so that they page nobody.
        let Ok(Event { source, body: Body::Reading(reading) }) =
            self.events.read(record.value())?
        else {
            return Ok(());
        };
        let sensor = sensors.change(&reading.sensor_id);
        for episode in self.service.config.alerts.judge(sensor, &reading, source.received_at) {
            let Episode { kind, sensor_id, raised_at, revision, .. } = &episode;
            if *revision == 1 {
                tracing::info!(?sensor_id, %raised_at, "{kind}");
            }
            if let Err(reject) = self.outbox.push(&self.episodes, &episode.id, &episode) {
                self.service.metrics.note_reject(&record.unreadable(reject));
            }
        }
        Ok(())
    }

    fn write(&mut self, _: &Offsets) -> Result<Confirmation, Fault> {
        self.outbox.write()
    }

    fn discard(&mut self) {
        self.outbox.discard();
    }
}
