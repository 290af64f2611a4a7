//! The settings, from `culvert.toml` and `CULVERT_<SECTION>__<KEY>`. None derives `Debug`, so
//! none can put a password in a log.

mod broker;
mod console;
mod ingress;
mod kafka;
mod load;
mod notifier;
mod spool;
mod tables;
mod telemetry;
mod validate;
mod web_server;

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_decode::{Decoder, Epsg, Format, Profiles, Projector, Route};
use culvert_model::{Fault, Period, Point};
use culvert_rules::Rules;
use serde::Deserialize;
use url::Url;

pub use broker::{Broker, MqttVersion};
pub use console::Console;
pub use ingress::Ingress;
pub use kafka::Kafka;
pub use load::without_values;
pub use notifier::{Channel, Destination, Notifier};
pub use spool::{Edge, Overflow, Spool};
pub use tables::{Geometry, Origin, Outbound, Table};
pub use telemetry::{Http, Log, LogFormat, Traces};
pub(crate) use validate::topic_name;
pub use web_server::WebServer;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub mqtt: Broker,
    pub brokers: BTreeMap<String, Broker>,
    pub routes: Vec<Route>,
    pub ingress: Ingress,
    pub profiles: Profiles,
    pub kafka: Kafka,
    pub schema_registry: WebServer,
    pub database: Database,
    pub gis: Gis,
    pub alerts: Rules,
    pub notifier: Notifier,
    pub http: Http,
    pub log: Log,
    pub traces: Traces,
    pub console: Console,
    pub spool: Spool,
    pub edge: Option<Edge>,
    pub sensorthings: WebServer,
    pub tables: BTreeMap<String, Table>,
    pub outbound: BTreeMap<String, Outbound>,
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
            schema_registry: WebServer::default(),
            database: Database::default(),
            gis: Gis::default(),
            alerts: Rules::default(),
            notifier: Notifier::default(),
            http: Http::default(),
            log: Log::default(),
            traces: Traces::default(),
            console: Console::default(),
            spool: Spool::default(),
            edge: None,
            sensorthings: WebServer::default(),
            tables: BTreeMap::new(),
            outbound: BTreeMap::new(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Database {
    pub url: Option<String>,
    /// Loading moves it into the URL.
    password: Option<String>,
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

impl Config {
    pub fn database_url(&self) -> Result<&str, Fault> {
        self.database.url.as_deref().ok_or_else(|| {
            Fault::fatal("no database is configured", "Set database.url or CULVERT_DATABASE__URL")
        })
    }

    pub async fn connect_database(&self) -> Result<culvert_store::Database, Fault> {
        culvert_store::Database::connect(self.database_url()?).await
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

    fn require_broker(&self, name: &str) -> Result<&Broker, String> {
        self.broker(name).ok_or_else(|| format!("there is no section [brokers.{name}]"))
    }

    /// The brokers that some route takes messages from, by name.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &Broker)> {
        let further = self.brokers.iter().map(|(name, broker)| (name.as_str(), broker));
        ([(Route::MAIN_BROKER, &self.mqtt)].into_iter().chain(further))
            .filter(|(name, _)| self.routes.iter().any(|route| route.broker == *name))
    }
}

/// In lower case, as the sections' keys are.
fn broker_name(given: Option<&str>) -> String {
    given.unwrap_or(Route::MAIN_BROKER).to_lowercase()
}

fn is_http(url: &Url) -> bool {
    ["http", "https"].contains(&url.scheme())
}
