//! Carries MQTT messages into Kafka, untouched.

mod condition;
mod router;

use std::collections::BTreeSet;

use culvert_model::Fault;
use culvert_runtime::Service;
use culvert_runtime::config::Broker;
use culvert_runtime::kafka::Cluster;
use culvert_runtime::mqtt::{self, Source};
use culvert_runtime::spool::Spool;

pub use condition::Condition;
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
    let source = Source::new(&service.config, name, broker, service.config.client_id(name, broker));
    let (spool, carrier) = (Spool::open(service, name, &source.client_id)?, &service.part(name));
    mqtt::forward(service, &source, &spool, || {
        let cluster = Cluster::open(carrier)?;
        let earlier = carrier.keep_trying(|| exchange_filters(&cluster, &source))?;
        source.earlier_filters.get_or_init(|| earlier);
        // A failed delivery may have ended the producer, or come from a topic's changed limit.
        let carry = || {
            carrier.keep_trying(|| spool.carry(carrier, Router::new(carrier, &cluster, &source)?))
        };
        let report = || condition::keep_reporting(carrier, &cluster, &source, &spool);
        let parts: Vec<&(dyn Fn() -> _ + Sync)> = vec![&carry, &report];
        carrier.side_by_side(parts, |part| part());
        Ok(())
    });
    Ok(())
}

/// A broker will not list a session's filters, so Kafka holds all that a client id has used.
fn exchange_filters(cluster: &Cluster, source: &Source<'_>) -> Result<Vec<String>, Fault> {
    let key = format!("filters {} {}", source.name, source.client_id);
    let earlier: Vec<String> =
        cluster.recall(&key).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let all: BTreeSet<_> = earlier.iter().chain(&source.filters).collect();
    if all.len() > earlier.len() {
        cluster.remember(&key, &serde_json::json!(all).to_string())?;
    }
    Ok(earlier)
}
