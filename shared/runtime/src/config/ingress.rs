//! How the replicas of ingress divide the routes between them.

use culvert_decode::Route;
use culvert_model::Filter;
use serde::Deserialize;

use super::{Broker, Config};
use crate::mqtt::edge;

const SUFFIX: &str = "-replica-";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ingress {
    pub replicas: u8,
    /// Which of them this process is, from 0.
    pub replica: u8,
}

impl Default for Ingress {
    fn default() -> Self {
        Ingress { replicas: 1, replica: 0 }
    }
}

impl Ingress {
    /// The first takes the routes of any that is gone, so none ever passes between two others.
    fn takes(&self, replica: u8, route: &Route) -> bool {
        let owner = if route.replica < self.replicas { route.replica } else { 0 };
        replica < self.replicas && (replica == owner || route.filter.is_shared())
    }
}

impl Config {
    /// What one replica subscribes to on the broker of that name, or all of them together.
    pub fn subscriptions(&self, name: &str, replica: Option<u8>) -> Vec<Filter> {
        let routes = self.routes.iter().filter(|it| {
            it.broker == name && replica.is_none_or(|replica| self.ingress.takes(replica, it))
        });
        let takes_edges =
            replica <= Some(0) && self.broker(name).is_some_and(|broker| broker.edges);
        let edges = edge::parcels_topic("+").parse().ok().filter(|_| takes_edges);
        Filter::disjoint(routes.map(|route| &route.filter).chain(&edges))
    }

    /// Stable, because the broker keeps the session, and so the backlog, under it.
    pub fn client_id(&self, name: &str, broker: &Broker, replica: u8) -> String {
        let role = if name == Route::MAIN_BROKER { "ingress" } else { name };
        let first =
            broker.client_id.clone().unwrap_or_else(|| format!("{}-{role}", self.kafka.prefix));
        if replica == 0 { first } else { format!("{first}{SUFFIX}{replica}") }
    }

    /// Whether the id is that of a replica which has been scaled away.
    pub fn has_left(&self, client_id: &str) -> bool {
        let replica = client_id.rsplit_once(SUFFIX).and_then(|(_, number)| number.parse().ok());
        replica.filter(|replica| *replica >= self.ingress.replicas).is_some_and(|replica| {
            self.sources().any(|(name, broker)| self.client_id(name, broker, replica) == client_id)
        })
    }

    /// Two replicas that got the same message would each give it a receipt time of its own.
    pub(super) fn validate_division(&self, name: &str) -> Result<(), String> {
        let of = |replica| self.subscriptions(name, Some(replica));
        let all: Vec<_> = (0..self.ingress.replicas).flat_map(of).collect();
        for (index, filter) in all.iter().enumerate() {
            let clashes = |other: &&Filter| {
                filter.overlaps(other) && !(filter.is_shared() && filter == *other)
            };
            if let Some(other) = all[..index].iter().find(clashes) {
                return Err(format!(
                    "{other} and {filter} overlap, so their routes need the same `replica`"
                ));
            }
        }
        Ok(())
    }
}
