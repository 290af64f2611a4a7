//! What a setting's type alone cannot rule out.

use std::collections::BTreeSet;
use std::time::Duration;

use culvert_decode::{Decoder, Projector, Route};
use culvert_model::Period;

use super::{Broker, Config, Overflow};

pub(super) struct Invalid {
    /// As in `kafka.prefix` or `routes.2`.
    pub(super) key: String,
    pub(super) why: String,
}

fn at<T>(key: impl Into<String>, outcome: Result<T, String>) -> Result<(), Invalid> {
    outcome.map(drop).map_err(|why| Invalid { key: key.into(), why })
}

fn require(holds: bool, why: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why.into()) }
}

impl Config {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        self.kafka.validate().map_err(|(key, why)| Invalid { key: format!("kafka.{key}"), why })?;
        at("schema_registry.url", self.schema_registry.validate())?;
        at("sensorthings.url", self.sensorthings.validate())?;
        let is_http = |url: &url::Url| ["http", "https"].contains(&url.scheme());
        at(
            "traces.url",
            require(
                self.traces.url.as_ref().is_none_or(is_http),
                "it must begin http:// or https://; OTLP over HTTP is usually on port 4318",
            ),
        )?;
        let is_url =
            self.database.url.as_ref().is_none_or(|url| {
                url.starts_with("postgres://") || url.starts_with("postgresql://")
            });
        at(
            "database.url",
            require(
                is_url || self.database.password.is_none(),
                "write it as postgresql://USER@HOST/DATABASE",
            ),
        )?;
        at(
            "traces.sample",
            require((0.0..=1.0).contains(&self.traces.sample), "it is from 0 to 1"),
        )?;
        at("ingress.replicas", require(self.ingress.replicas > 0, "there must be at least one"))?;
        let is_long = |kept: Period| kept.0 >= Duration::from_hours(24);
        at(
            "database.retention",
            require(
                self.database.retention.is_none_or(is_long),
                "it is a day or more, as in 180d; `m` is minutes",
            ),
        )?;
        at("gis.srid", Projector::new(self.gis.srid.0))?;
        at("alerts", self.alerts.validate(|name| self.profiles.contains_key(name)))?;
        at(
            "routes",
            require(!self.routes.is_empty(), "there is no route, so nothing would be received"),
        )?;
        for (name, table) in &self.tables {
            let missing = format!("there is no section [brokers.{}]", table.broker_name());
            at(
                format!("tables.{name}"),
                table.validate().and(require(self.broker(&table.broker_name()).is_some(), missing)),
            )?;
        }
        for (name, outbound) in &self.outbound {
            at(format!("outbound.{name}"), outbound.validate(name, self))?;
        }
        let mut names = BTreeSet::new();
        for (index, route) in self.routes.iter().enumerate() {
            let key = format!("routes.{index}");
            let clash = format!("two routes are called {:?}; give each a name", route.name);
            at(&key, require(names.insert(&route.name), clash))?;
            at(&key, self.validate_route(route))?;
        }
        for name in self.brokers.keys() {
            let is_used = name != Route::MAIN_BROKER
                && (self.routes.iter().any(|route| route.broker == *name)
                    || self.outbound.values().any(|outbound| outbound.broker_name() == *name)
                    || self
                        .notifier
                        .channels
                        .values()
                        .any(|channel| channel.broker_name().as_ref() == Some(name)));
            at(
                format!("brokers.{name}"),
                require(is_used, format!("no route has broker = {name:?}, or the name is taken")),
            )?;
        }
        for (name, channel) in &self.notifier.channels {
            let key = format!("notifier.channels.{name}");
            at(&key, topic_name(name).and(require(name != "dead-man", "that name is taken")))?;
            at(&key, channel.destination(self))?;
        }
        if let Some(edge) = &self.edge {
            at("edge.id", topic_name(&edge.id))?;
            at("edge.upstream.url", edge.upstream.validate())?;
            at(
                "edge.upstream",
                require(
                    edge.upstream.url != self.mqtt.url,
                    "this is the site's own broker; give the central one's url",
                ),
            )?;
        }
        let mut sessions = BTreeSet::new();
        for (name, broker) in self.sources() {
            let section = if name == Route::MAIN_BROKER {
                name.to_owned()
            } else {
                format!("brokers.{name}")
            };
            at(format!("{section}.url"), broker.validate())?;
            let keeps_all = !broker.edges || self.spool.overflow == Overflow::Wait;
            at(
                format!("{section}.edges"),
                require(
                    keeps_all,
                    "an edge deletes what gets a receipt, so spool.overflow must be \"wait\"",
                ),
            )?;
            let client_id = self.client_id(name, broker, 0);
            at("ingress.replicas", self.validate_division(name))?;
            at(format!("{section}.client_id"), one_word(&client_id))?;
            let is_alone = sessions.insert((session_owner(broker), client_id));
            at(&section, require(is_alone, "another broker section has this url and client_id"))?;
        }
        Ok(())
    }

    fn validate_route(&self, route: &Route) -> Result<(), String> {
        let missing = format!("there is no section [brokers.{}]", route.broker);
        require(self.broker(&route.broker).is_some(), missing)?;
        for topic in &route.kafka_topics {
            topic_name(topic)?;
            let own = format!("{topic} is Culvert's own, and cannot be in kafka_topics");
            require(!crate::kafka::is_own_topic(&self.kafka, topic), own)?;
        }
        let projector = Projector::new(culvert_model::Point::WGS84)?;
        Decoder::new(std::slice::from_ref(route), &self.profiles, projector).map(drop)
    }
}

fn session_owner(broker: &Broker) -> (&str, Option<&str>) {
    (&broker.url, broker.username.as_deref())
}

fn one_word(client_id: &str) -> Result<(), String> {
    let is_word =
        !client_id.is_empty() && !client_id.contains(|c: char| c.is_whitespace() || c.is_control());
    require(is_word, format!("the client id {client_id:?} must be one word"))
}

pub(crate) fn topic_name(name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let why = format!("{name:?} must be 1 to 200 letters, digits, dots, dashes or underscores");
    require((1..=200).contains(&name.len()) && name.bytes().all(is_legal), why)
}
