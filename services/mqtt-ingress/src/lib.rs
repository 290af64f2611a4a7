//! Carries MQTT messages into Kafka, untouched.

mod router;
mod subscriptions;

use culvert_model::Fault;
use culvert_runtime::Service;
use culvert_runtime::config::Broker;
use culvert_runtime::kafka::{Cluster, Producer};
use culvert_runtime::mqtt::{self, Cargo};

use router::Router;

pub fn run(service: &Service) -> Result<(), Fault> {
    let cluster = Cluster::open(service)?;
    let sources: Vec<_> = service.config.sources().collect();
    for (name, _) in &sources {
        service.health.wait(name, format!("connecting to source {name}"));
    }
    service.side_by_side(sources, |(name, broker)| forward(service, &cluster, name, broker));
    Ok(())
}

fn forward(service: &Service, cluster: &Cluster, name: &str, broker: &Broker) -> Result<(), Fault> {
    let routes: Vec<_> =
        service.config.routes.iter().filter(|route| route.broker == name).collect();
    // A failed delivery may have ended the producer, or come from a topic's changed limit.
    service.keep_trying(|| {
        let mut source = subscriptions::source(cluster, &service.config, name, broker, &routes)?;
        let mut router = Router::new(cluster, &source, &routes)?;
        let producer = Producer::new(service, router.topics())?;
        mqtt::forward(service, &mut source, |cargo| match cargo {
            Cargo::Messages(arrivals) => router.deliver(arrivals, &producer),
            Cargo::Tick(at) => router.tick(at, &producer),
        })
    })
}
