//! The user's own tables: messages into them, and their changes out.

use std::collections::BTreeMap;

use culvert_decode::{Epsg, Path, Route};
use culvert_model::{Filter, RowChange, RowOperation};
use serde::Deserialize;

use super::{Broker, Config, broker_name};
use crate::mqtt::Address;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub filter: Filter,
    broker: Option<String>,
    pub table: String,
    #[serde(default)]
    pub operation: RowOperation,
    #[serde(default)]
    pub key: Vec<String>,
    #[serde(default)]
    pub columns: BTreeMap<String, Origin>,
    pub geometry: Option<Geometry>,
}

/// Where in a message a column's value is.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub enum Origin {
    Path(Path),
    Payload,
    Topic,
    ReceivedAt,
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Origin, String> {
        match text.trim().to_lowercase().as_str() {
            "$payload" => Ok(Origin::Payload),
            "$topic" => Ok(Origin::Topic),
            "$received_at" => Ok(Origin::ReceivedAt),
            other if other.starts_with('$') && other[1..].starts_with(char::is_alphabetic) => {
                Err(format!(
                    "{text:?} is not $payload, $topic or $received_at, nor a path such as $.a.b"
                ))
            }
            _ => text.trim().to_owned().try_into().map(Origin::Path),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Geometry {
    pub column: String,
    pub x: Path,
    pub y: Path,
    /// Without it, longitude and latitude.
    pub crs: Option<Epsg>,
}

impl Table {
    pub fn broker_name(&self) -> String {
        broker_name(self.broker.as_deref())
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let paths = self
            .columns
            .values()
            .filter_map(|it| if let Origin::Path(path) = it { Some(path) } else { None });
        for path in paths.chain(self.geometry.iter().flat_map(|it| [&it.x, &it.y])) {
            if matches!(path, Path::Level(name) if self.filter.level_named(name).is_none()) {
                return Err(format!("{path} is no level of {}", self.filter));
            }
        }
        let is_mapped =
            |name: &&String| self.columns.keys().any(|column| column.eq_ignore_ascii_case(name));
        match self.key.iter().find(|name| !is_mapped(name)) {
            Some(name) => Err(format!("the key's column {name} is not in `columns`")),
            None if self.columns.is_empty() && self.geometry.is_none() => {
                Err("it maps no column".to_owned())
            }
            None if self.key.is_empty() && self.operation != RowOperation::Insert => {
                Err("an upsert or a delete needs `key`".to_owned())
            }
            None => Ok(()),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outbound {
    pub table: String,
    /// Each `{name}` level takes that column's value.
    pub topic: Filter,
    pub payload: Option<toml::Value>,
    #[serde(default = "RowChange::all")]
    pub operations: Vec<RowChange>,
    #[serde(default)]
    pub retain: bool,
    broker: Option<String>,
}

impl Outbound {
    pub fn broker_name(&self) -> String {
        broker_name(self.broker.as_deref())
    }

    pub(super) fn validate(&self, name: &str, config: &Config) -> Result<(), String> {
        let broker = config.require_broker(&self.broker_name())?;
        broker.validate()?;
        let server =
            |broker: &Broker| Address::parse(&broker.url).map(|address| address.to_string());
        let reads_it = |route: &&Route| {
            config.broker(&route.broker).is_some_and(|it| server(it) == server(broker))
                && route.filter.overlaps(&self.topic)
        };
        let slot = config.slot_name(name);
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') || slot.len() > 63
        {
            Err(format!(
                "its slot would be {slot}; a name is letters, digits and _, and a slot's at most 63"
            ))
        } else if !self.topic.is_template() {
            Err("its topic may have {column} levels, but no +, # or $share".to_owned())
        } else if self.operations.is_empty() {
            Err("it publishes no operation".to_owned())
        } else if let Some(route) = config.routes.iter().find(reads_it) {
            Err(format!("it would loop: route {:?} takes {} back in", route.name, self.topic))
        } else {
            Ok(())
        }
    }
}

impl Config {
    /// Of an outbound section's replication slot and publication.
    pub fn slot_name(&self, name: &str) -> String {
        format!("{}_{name}", self.kafka.prefix).to_lowercase().replace(['.', '-'], "_")
    }

    /// Has ingress copy each table's messages to the one topic that table-sink reads.
    pub(super) fn add_table_routes(&mut self) {
        let topic = self.kafka.name(crate::kafka::TABLES);
        let route = |(name, table): (&String, &Table)| {
            let overlapping = self
                .routes
                .iter()
                .find(|it| it.broker == table.broker_name() && it.filter.overlaps(&table.filter));
            Route::copying(
                format!("tables.{name}"),
                table.broker_name(),
                table.filter.clone(),
                topic.clone(),
                overlapping.map_or(0, |it| it.replica),
            )
        };
        let routes: Vec<_> = self.tables.iter().map(route).collect();
        self.routes.extend(routes);
    }
}
