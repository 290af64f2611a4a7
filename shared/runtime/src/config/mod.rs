//! The settings, from `culvert.toml` and `CULVERT_<SECTION>__<KEY>`. None derives `Debug`, so
//! none can put a password in a log.

mod ingress;
mod load;
mod notifier;
mod spool;
mod validate;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use culvert_decode::{Decoder, Epsg, Format, Profiles, Projector, Route};
use culvert_model::{Fault, Period, Point};
use culvert_rules::Rules;

use serde::Deserialize;
use url::Url;

pub use ingress::Ingress;
pub use notifier::{Channel, Destination, Notifier};
pub use spool::{Edge, Overflow, Spool};
pub(crate) use validate::topic_name;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub mqtt: Broker,
    pub brokers: BTreeMap<String, Broker>,
    pub routes: Vec<Route>,
    pub ingress: Ingress,
    pub profiles: Profiles,
    pub kafka: Kafka,
    pub schema_registry: SchemaRegistry,
    pub database: Database,
    pub gis: Gis,
    pub alerts: Rules,
    pub notifier: Notifier,
    pub http: Http,
    pub console: Console,
    pub spool: Spool,
    pub edge: Option<Edge>,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            mqtt: Broker::default(),
            brokers: BTreeMap::new(),
            routes: Format::Json.usual_routes(),
            ingress: Ingress::default(),
            profiles: Profiles::new(),
            kafka: Kafka::default(),
            schema_registry: SchemaRegistry::default(),
            database: Database::default(),
            gis: Gis::default(),
            alerts: Rules::default(),
            notifier: Notifier::default(),
            http: Http::default(),
            console: Console::default(),
            spool: Spool::default(),
            edge: None,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Broker {
    pub url: String,
    pub client_id: Option<String>,
    /// Without it, the newest that the broker speaks.
    pub version: Option<MqttVersion>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub ca_file: Option<PathBuf>,
    /// Take parcels from edges too. Whoever may publish one may speak for any sensor.
    pub edges: bool,
}

impl Default for Broker {
    fn default() -> Self {
        Broker {
            url: "mqtt://127.0.0.1:1883".to_owned(),
            client_id: None,
            version: None,
            username: None,
            password: None,
            ca_file: None,
            edges: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum MqttVersion {
    V3,
    V5,
}

impl TryFrom<toml::Value> for MqttVersion {
    type Error = &'static str;

    fn try_from(version: toml::Value) -> Result<Self, Self::Error> {
        match version.to_string().trim_matches(['"', 'v', 'V']) {
            "5" | "5.0" => Ok(MqttVersion::V5),
            "3" | "3.1.1" => Ok(MqttVersion::V3),
            _ => Err(r#"the MQTT version is "5" or "3.1.1""#),
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    pub brokers: String,
    pub prefix: String,
    pub partitions: u16,
    pub replicas: Option<u8>,
    pub retention: Period,
}

impl Default for Kafka {
    fn default() -> Self {
        Kafka {
            brokers: "127.0.0.1:9092".to_owned(),
            prefix: "culvert".to_owned(),
            partitions: 6,
            replicas: None,
            retention: Period(Duration::from_hours(35 * 24)),
        }
    }
}

impl Kafka {
    /// The name of one of Culvert's topics or groups.
    pub fn name(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.prefix)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaRegistry {
    pub url: Option<Url>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Database {
    pub url: Option<String>,
    /// Without it, readings are kept for ever.
    pub retention: Option<Period>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gis {
    pub srid: Epsg,
    /// For an installation with no `interval_s`.
    pub silent_after: Period,
}

impl Default for Gis {
    fn default() -> Self {
        Gis { srid: Epsg(Point::WGS84), silent_after: Period(Duration::from_hours(1)) }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    pub listen: SocketAddr,
}

impl Default for Http {
    fn default() -> Self {
        Http { listen: ([127, 0, 0, 1], 9464).into() }
    }
}

/// Reserved: no service of this release reads it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    pub listen: Option<SocketAddr>,
}

impl Config {
    pub fn database_url(&self) -> Result<&str, Fault> {
        self.database.url.as_deref().ok_or_else(|| {
            Fault::fatal("no database is configured", "Set database.url or CULVERT_DATABASE__URL")
        })
    }

    pub fn projector(&self) -> Result<Projector, Fault> {
        Projector::new(self.gis.srid.0).map_err(|cause| Fault::fatal(cause, "Correct gis.srid"))
    }

    pub fn decoder(&self, routes: &[Route]) -> Result<Decoder, Fault> {
        Decoder::new(routes, &self.profiles, self.projector()?)
            .map_err(|cause| Fault::fatal(cause, "Correct the route"))
    }

    pub fn broker(&self, name: &str) -> Option<&Broker> {
        if name == Route::MAIN_BROKER { Some(&self.mqtt) } else { self.brokers.get(name) }
    }

    /// The brokers that some route takes messages from, by name.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &Broker)> {
        let further = self.brokers.iter().map(|(name, broker)| (name.as_str(), broker));
        ([(Route::MAIN_BROKER, &self.mqtt)].into_iter().chain(further))
            .filter(|(name, _)| self.routes.iter().any(|route| route.broker == *name))
    }
}
