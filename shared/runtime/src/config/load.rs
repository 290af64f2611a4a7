use std::path::Path;

use config::{Environment, File, FileFormat};
use culvert_model::Fault;
use jiff::Unit;

use super::{Config, Kafka};
use crate::mqtt::Address;

const DEFAULT_FILE: &str = "culvert.toml";

impl Config {
    /// Reads `file`, or `culvert.toml` if there is one, and then the environment.
    pub fn load(file: Option<&Path>) -> Result<Config, Fault> {
        let file = file.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists()));
        let text = file.map(read).transpose()?.unwrap_or_default();
        let overrides = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .filter(|(name, _)| name.contains("__"));
        let environment = (Environment::with_prefix("CULVERT").prefix_separator("_"))
            .separator("__")
            .ignore_empty(true)
            .source(Some(overrides.collect()));
        let config: Config = (config::Config::builder())
            .add_source(File::from_str(&text, FileFormat::Toml))
            .add_source(environment)
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(|error| {
                Fault::fatal(error, "Correct that CULVERT_<SECTION>__<KEY> variable")
            })?;
        config.validate().map_err(|cause| Fault::fatal(cause, "See docs/configuration.md"))?;
        Ok(config)
    }

    fn validate(&self) -> Result<(), String> {
        Address::parse(&self.mqtt.url)?;
        let client_id = self.client_id(&self.mqtt);
        if client_id.is_empty() || client_id.contains(|c: char| c.is_whitespace() || c.is_control())
        {
            return Err(format!("client_id {client_id:?} must be one word"));
        }
        self.kafka.validate()?;
        self.alerts.validate()?;
        if self.routes.is_empty() {
            return Err("routes is empty, so nothing would be received".to_owned());
        }
        for (index, route) in self.routes.iter().enumerate() {
            if self.routes[..index].iter().any(|other| other.name == route.name) {
                return Err(format!("two routes are called {:?}; give each a name", route.name));
            }
            for topic in &route.kafka_topics {
                check_topic_name("kafka_topics", topic)?;
                if crate::kafka::is_own_topic(&self.kafka, topic) {
                    return Err(format!("{topic} is Culvert's own, and cannot be in kafka_topics"));
                }
            }
        }
        Ok(())
    }
}

/// The file's text, once it has been checked alone, while its lines are still known.
fn read(file: &Path) -> Result<String, Fault> {
    let name = file.display();
    let bytes = std::fs::read(file)
        .map_err(|error| Fault::fatal(format_args!("{name}: {error}"), "Check --config"))?;
    let (text, _, garbled) = encoding_rs::UTF_8.decode(&bytes);
    if garbled {
        return Err(Fault::fatal(format_args!("{name} is not UTF-8"), "Save it as UTF-8"));
    }
    // The parser's own report quotes the line, which may hold a password.
    toml::from_str::<Config>(&text).map_err(|error| {
        let before = &text[..error.span().map_or(0, |span| span.start)];
        let line = 1 + before.matches('\n').count();
        Fault::fatal(
            format_args!("{name}:{line}: {}", error.message()),
            "See docs/configuration.md",
        )
    })?;
    Ok(text.into_owned())
}

impl Kafka {
    fn validate(&self) -> Result<(), String> {
        check_topic_name("kafka.prefix", &self.prefix)?;
        if self.partitions == 0 || self.replicas == Some(0) {
            return Err("kafka.partitions and kafka.replicas must be at least 1".to_owned());
        }
        match self.retention_ms() {
            1.. => Ok(()),
            _ => Err("kafka.retention must be a time in weeks or less, such as \"35d\"".to_owned()),
        }
    }

    pub(crate) fn retention_ms(&self) -> i64 {
        let in_ms = jiff::SpanTotal::from(Unit::Millisecond).days_are_24_hours();
        self.retention.total(in_ms).unwrap_or_default() as i64
    }
}

fn check_topic_name(key: &str, name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=200).contains(&name.len()) && name.bytes().all(is_legal) {
        return Ok(());
    }
    Err(format!("{key} {name:?} must be 1 to 200 letters, digits, dots, dashes or underscores"))
}
