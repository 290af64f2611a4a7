//! Carries MQTT messages into Kafka, untouched.

mod report;
mod router;

use culvert_model::Fault;
use culvert_runtime::Service;
use culvert_runtime::config::Broker;
use culvert_runtime::kafka::Cluster;
use culvert_runtime::mqtt::{self, Source};
use culvert_runtime::spool::Spool;

use report::Reporter;
use router::Router;

pub fn run(service: &Service) -> Result<(), Fault> {
    let sources: Vec<_> = service.config.sources().collect();
    for (name, _) in &sources {
        service.health.wait(name, format!("connecting to source {name}"));
    }
    service.side_by_side(sources, |(name, broker)| forward(service, name, broker));
    Ok(())
}

fn forward(service: &Service, name: &str, broker: &Broker) -> Result<(), Fault> {
    let config = &service.config;
    let client_id = config.client_id(name, broker, config.ingress.replica);
    let source = &Source::new(config, name, broker, client_id, Some(config.ingress.replica));
    let (spool, carrier) = (&Spool::open(service, name, &source.client_id)?, &service.part(name));
    mqtt::forward(service, source, spool, || carry(carrier, source, spool));
    carrier.health.retire();
    Ok(())
}

fn carry(service: &Service, source: &Source<'_>, spool: &Spool) -> Result<(), Fault> {
    let cluster = &*Cluster::open(service)?;
    let reporter = Reporter { service, cluster, source };
    let earlier = service.keep_trying(|| reporter.exchange_filters())?;
    // A failed delivery may have ended the producer, or come from a topic's changed limit.
    let router = || Router::new(service, cluster, source);
    let carry = || {
        for name in reporter.earlier_names() {
            service
                .keep_trying(|| Spool::carry_abandoned(service, source.name, &name, router()?))?;
        }
        service.keep_trying(|| spool.carry(service, router()?))
    };
    let report = || reporter.keep_reporting(&earlier, spool);
    let parts: Vec<&(dyn Fn() -> _ + Sync)> = vec![&carry, &report];
    service.side_by_side(parts, |part| part());
    Ok(())
}
