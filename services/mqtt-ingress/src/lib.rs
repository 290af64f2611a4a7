//! Carries MQTT messages into Kafka, untouched.

mod router;
mod subscriptions;

use culvert_model::Fault;
use culvert_runtime::kafka::{Cluster, Producer};
use culvert_runtime::{Service, mqtt};

use router::Router;

pub fn run(service: &Service) -> Result<(), Fault> {
    let config = &service.config;
    let cluster = Cluster::open(service)?;
    // A failed delivery may have ended the producer, or come from a topic's changed limit.
    service.keep_trying(|| {
        let routes: Vec<_> = config.routes.iter().collect();
        let mut source = subscriptions::source(&cluster, config, "mqtt", &config.mqtt, &routes)?;
        let mut router = Router::new(&cluster, &source, &routes)?;
        let producer = Producer::new(service, router.topics())?;
        mqtt::forward(service, &mut source, |arrivals| router.deliver(arrivals, &producer))
    })
}
