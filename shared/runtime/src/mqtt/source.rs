use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64};

use culvert_model::Filter;

use super::edge;
use crate::Config;
use crate::config::Broker;

/// A broker, what to take from it, and how that has gone.
pub struct Source<'a> {
    pub name: &'a str,
    pub broker: &'a Broker,
    pub client_id: String,
    pub filters: Vec<String>,
    /// The filters that the client id has had. Kafka holds them, so they may come late.
    pub earlier_filters: OnceLock<Vec<String>>,
    pub sessions_lost: AtomicU64,
    pub is_unprotected: AtomicBool,
}

impl<'a> Source<'a> {
    pub fn new(
        config: &Config,
        name: &'a str,
        broker: &'a Broker,
        client_id: String,
    ) -> Source<'a> {
        let routes = config.routes.iter().filter(|route| route.broker == name);
        let edges = edge::parcels_topic("+").parse().ok().filter(|_| broker.edges);
        let disjoint = Filter::disjoint(routes.map(|route| &route.filter).chain(&edges));
        let filters = disjoint.iter().map(Filter::subscription).collect();
        let (earlier_filters, sessions_lost, is_unprotected) = Default::default();
        Source { name, broker, client_id, filters, earlier_filters, sessions_lost, is_unprotected }
    }
}
