//! What a setting's type alone cannot rule out.

use std::collections::BTreeSet;
use std::time::Duration;

use culvert_decode::{Decoder, Projector, Route};
use culvert_model::{Period, Point};

use super::{Config, Edge, Overflow, is_http};

pub(super) struct Invalid {
    /// As in `kafka.prefix` or `routes.2`.
    pub(super) key: String,
    pub(super) why: String,
}

fn at<T>(key: &str, outcome: Result<T, String>) -> Result<(), Invalid> {
    outcome.map(drop).map_err(|why| Invalid { key: key.to_owned(), why })
}

fn require(key: &str, holds: bool, why: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid { key: key.to_owned(), why: why.to_owned() }) }
}

impl Config {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        self.kafka.validate().map_err(|(key, why)| Invalid { key: format!("kafka.{key}"), why })?;
        at("schema_registry.url", self.schema_registry.validate())?;
        at("sensorthings.url", self.sensorthings.validate())?;
        self.validate_traces()?;
        self.validate_database()?;
        require("ingress.replicas", self.ingress.replicas > 0, "there must be at least one")?;
        at("gis.srid", Projector::new(self.gis.srid.0))?;
        at("alerts", self.alerts.validate(|name| self.profiles.contains_key(name)))?;
        // Before the routes, which include one for each table.
        for (name, table) in &self.tables {
            let key = format!("tables.{name}");
            at(&key, table.validate())?;
            at(&key, self.require_broker(&table.broker_name()))?;
        }
        for (name, outbound) in &self.outbound {
            at(&format!("outbound.{name}"), outbound.validate(name, self))?;
        }
        self.validate_routes()?;
        for name in self.brokers.keys() {
            let is_used = name != Route::MAIN_BROKER && self.uses_broker(name);
            let why = format!("no route has broker = {name:?}, or the name is taken");
            require(&format!("brokers.{name}"), is_used, &why)?;
        }
        for (name, channel) in &self.notifier.channels {
            let key = format!("notifier.channels.{name}");
            at(&key, topic_name(name))?;
            require(&key, name != "dead-man", "that name is taken")?;
            at(&key, channel.destination(self))?;
        }
        if let Some(edge) = &self.edge {
            self.validate_edge(edge)?;
        }
        self.validate_sources()
    }

    fn validate_traces(&self) -> Result<(), Invalid> {
        let why = "it must begin http:// or https://; OTLP over HTTP is usually on port 4318";
        require("traces.url", self.traces.url.as_ref().is_none_or(is_http), why)?;
        require("traces.sample", (0.0..=1.0).contains(&self.traces.sample), "it is from 0 to 1")
    }

    fn validate_database(&self) -> Result<(), Invalid> {
        let is_url = |url: &str| url.starts_with("postgres://") || url.starts_with("postgresql://");
        require(
            "database.url",
            self.database.url.as_deref().is_none_or(is_url) || self.database.password.is_none(),
            "write it as postgresql://USER@HOST/DATABASE",
        )?;
        require(
            "database.retention",
            self.database.retention.is_none_or(|Period(kept)| kept >= Duration::from_hours(24)),
            "it is a day or more, as in 180d; `m` is minutes",
        )
    }

    fn validate_routes(&self) -> Result<(), Invalid> {
        let why = "there is no route, so nothing would be received";
        require("routes", !self.routes.is_empty(), why)?;
        let mut names = BTreeSet::new();
        for (index, route) in self.routes.iter().enumerate() {
            let key = format!("routes.{index}");
            let clash = format!("two routes are called {:?}; give each a name", route.name);
            require(&key, names.insert(&route.name), &clash)?;
            at(&key, self.validate_route(route))?;
        }
        Ok(())
    }

    fn validate_route(&self, route: &Route) -> Result<(), String> {
        self.require_broker(&route.broker)?;
        for topic in &route.kafka_topics {
            topic_name(topic)?;
            if crate::kafka::is_own_topic(&self.kafka, topic) {
                return Err(format!("{topic} is Culvert's own, and cannot be in kafka_topics"));
            }
        }
        let projector = Projector::new(Point::WGS84)?;
        Decoder::new(std::slice::from_ref(route), &self.profiles, projector).map(drop)
    }

    fn uses_broker(&self, name: &str) -> bool {
        self.routes.iter().any(|route| route.broker == name)
            || self.outbound.values().any(|outbound| outbound.broker_name() == name)
            || self.notifier.channels.values().any(|it| it.broker_name().as_deref() == Some(name))
    }

    fn validate_edge(&self, edge: &Edge) -> Result<(), Invalid> {
        at("edge.id", topic_name(&edge.id))?;
        at("edge.upstream.url", edge.upstream.validate())?;
        let why = "this is the site's own broker; give the central one's url";
        require("edge.upstream", edge.upstream.url != self.mqtt.url, why)
    }

    fn validate_sources(&self) -> Result<(), Invalid> {
        let mut sessions = BTreeSet::new();
        for (name, broker) in self.sources() {
            let section = if name == Route::MAIN_BROKER {
                name.to_owned()
            } else {
                format!("brokers.{name}")
            };
            at(&format!("{section}.url"), broker.validate())?;
            require(
                &format!("{section}.edges"),
                !broker.edges || self.spool.overflow == Overflow::Wait,
                "an edge deletes what gets a receipt, so spool.overflow must be \"wait\"",
            )?;
            at("ingress.replicas", self.validate_division(name))?;
            let client_id = self.client_id(name, broker, 0);
            at(&format!("{section}.client_id"), one_word(&client_id))?;
            let is_alone = sessions.insert((&broker.url, &broker.username, client_id));
            require(&section, is_alone, "another broker section has this url and client_id")?;
        }
        Ok(())
    }
}

fn one_word(client_id: &str) -> Result<(), String> {
    if client_id.is_empty() || client_id.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(format!("the client id {client_id:?} must be one word"));
    }
    Ok(())
}

pub(crate) fn topic_name(name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=200).contains(&name.len()) && name.bytes().all(is_legal) {
        return Ok(());
    }
    Err(format!("{name:?} must be 1 to 200 letters, digits, dots, dashes or underscores"))
}
