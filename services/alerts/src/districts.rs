use std::time::Instant;

use culvert_model::{Episode, Fault, Keyed};
use culvert_rules::districts::{Case, Judge};
use culvert_rules::silence::Report;
use culvert_runtime::consumer::{self, Offsets, Stage};
use culvert_runtime::kafka::{self, AvroReader, Cluster, Confirmation, Outbox, Output, Record};
use culvert_runtime::{Service, clock};

pub(crate) fn run(service: &Service) -> Result<(), Fault> {
    let cluster = Cluster::open(service)?;
    let inputs = [cluster.single_log(kafka::SILENCES)?];
    let mut outbox = Outbox::new(service);
    let (reports, alerts) =
        (AvroReader::new(service)?, outbox.output(cluster.log(kafka::ALERTS)?)?);
    consumer::run(
        &cluster,
        &inputs,
        Districts { service, reports, outbox, alerts, started_at: Instant::now() },
    )
}

struct Districts<'a> {
    service: &'a Service,
    reports: AvroReader<Report>,
    outbox: Outbox,
    alerts: Output<Episode>,
    started_at: Instant,
}

impl Stage for Districts<'_> {
    type State = Case;

    fn apply(&mut self, record: &Record<'_>, cases: &mut Keyed<Case>) -> Result<(), Fault> {
        let episodes = &mut Vec::new();
        self.reports
            .read(record.value())?
            .into_iter()
            .for_each(|report| Judge { cases, episodes }.see(report));
        crate::publish(episodes, &mut self.outbox, &self.alerts)
    }

    fn attend(&mut self, cases: &mut Keyed<Case>) -> Result<(), Fault> {
        let (rules, episodes) = (&self.service.config.alerts, &mut Vec::new());
        // After a start, the other services get time to come up too.
        if self.started_at.elapsed() > rules.blind_after() {
            let has_left = |ingress: &str| self.service.config.has_left(ingress);
            Judge { cases, episodes }.check_sight(rules, clock::now(), has_left);
        }
        crate::publish(episodes, &mut self.outbox, &self.alerts)
    }

    fn write(&mut self, _: &Offsets) -> Result<Confirmation, Fault> {
        self.outbox.write()
    }

    fn discard(&mut self) {
        self.outbox.discard();
    }
}
