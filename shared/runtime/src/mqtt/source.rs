use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use culvert_model::Filter;
use parking_lot::Mutex;

use super::Condition;
use crate::Config;
use crate::config::Broker;
use crate::spool::Spool;

const MOST_EDGES: usize = 10_000;

/// A broker, what to take from it, and how that has gone.
pub struct Source<'a> {
    pub name: &'a str,
    pub broker: &'a Broker,
    pub client_id: String,
    pub filters: Vec<String>,
    /// Its replica has been scaled away, and runs only to hand over what it still holds.
    pub(super) is_leaving: bool,
    /// The filters that the client id has had. Those that are not among its own are then given up.
    pub earlier_filters: OnceLock<Vec<String>>,
    pub standing: Mutex<Standing>,
    pub(super) dropped_by_broker: Arc<Mutex<Option<u64>>>,
}

#[derive(Default)]
pub struct Standing {
    pub has_subscribed: bool,
    /// What each edge last said of itself.
    pub edges: BTreeMap<String, Condition>,
    pub(super) sessions_lost: u64,
    pub(super) is_unprotected: bool,
}

impl<'a> Source<'a> {
    /// With no `replica`, it takes the routes of them all.
    pub fn new(
        config: &Config,
        name: &'a str,
        broker: &'a Broker,
        client_id: String,
        replica: Option<u8>,
    ) -> Self {
        let is_leaving = replica >= Some(config.ingress.replicas);
        let filters = config.subscriptions(name, replica);
        let filters = filters.iter().map(Filter::subscription).collect();
        Source {
            name,
            broker,
            client_id,
            filters,
            is_leaving,
            earlier_filters: OnceLock::new(),
            standing: Mutex::default(),
            dropped_by_broker: Arc::default(),
        }
    }

    pub(super) fn note_edge(&self, condition: Condition) {
        let edges = &mut self.standing.lock().edges;
        if edges.len() < MOST_EDGES || edges.contains_key(&condition.client_id) {
            edges.insert(condition.client_id.clone(), condition);
        }
    }

    /// Its counts are of this process.
    pub fn condition(&self, spool: &Spool) -> Condition {
        let (spooled, dropped_by_spool) = spool.depth_and_dropped();
        let standing = self.standing.lock();
        Condition {
            client_id: self.client_id.clone(),
            spooled,
            dropped_by_spool,
            damaged_spools: spool.damaged_files,
            dropped_by_broker: *self.dropped_by_broker.lock(),
            sessions_lost: standing.sessions_lost,
            unprotected: standing.is_unprotected,
        }
    }
}
