use culvert_model::{Episode, Event, Fault, Keyed, Register};
use culvert_rules::silence::Report;
use culvert_rules::{Sensor, Watch};
use culvert_runtime::Service;
use culvert_runtime::consumer::{self, Offsets, Stage};
use culvert_runtime::kafka::{
    self, AvroReader, Cluster, Confirmation, Mirror, Outbox, Output, Record,
};

pub(crate) fn run(service: &Service) -> Result<(), Fault> {
    let cluster = Cluster::open(service)?;
    let inputs = [cluster.log(kafka::READINGS)?];
    let mut outbox = Outbox::new(service);
    let stage = Sensors {
        service,
        partitions: inputs[0].partitions,
        events: AvroReader::new(service)?,
        register: Mirror::open(&cluster)?,
        is_register_fresh: false,
        alerts: outbox.output(cluster.log(kafka::ALERTS)?)?,
        silences: outbox.output(cluster.single_log(kafka::SILENCES)?)?,
        outbox,
    };
    consumer::run(&cluster, &inputs, stage)
}

struct Sensors<'a> {
    service: &'a Service,
    partitions: i32,
    events: AvroReader<Event>,
    register: Mirror<Register>,
    /// It is brought up to date once a batch.
    is_register_fresh: bool,
    outbox: Outbox,
    alerts: Output<Episode>,
    silences: Output<Report>,
}

impl Stage for Sensors<'_> {
    type State = Sensor;

    fn apply(&mut self, record: &Record<'_>, sensors: &mut Keyed<Sensor>) -> Result<(), Fault> {
        if !self.is_register_fresh {
            self.register.catch_up()?;
            self.is_register_fresh = true;
        }
        // The sink sets aside what is unreadable.
        let Ok(event) = self.events.read(record.value())? else { return Ok(()) };
        record.holds(&event);
        let (episodes, reports) = (&mut Vec::new(), &mut Vec::new());
        let mut watch = Watch {
            rules: &self.service.config.alerts,
            register: &self.register,
            episodes,
            reports,
        };
        watch.see(&event, sensors, (record.partition(), self.partitions));
        crate::publish(episodes, &mut self.outbox, &self.alerts)?;
        reports.iter().try_for_each(|report| {
            self.outbox.push_or_stop(&self.silences, &report.ingress, report)
        })
    }

    fn write(&mut self, _: &Offsets) -> Result<Confirmation, Fault> {
        self.is_register_fresh = false;
        self.outbox.write()
    }

    fn discard(&mut self) {
        self.outbox.discard();
    }

    fn is_full(&self) -> bool {
        self.outbox.is_full()
    }
}
