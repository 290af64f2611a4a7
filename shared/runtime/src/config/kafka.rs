use std::path::PathBuf;
use std::time::Duration;

use culvert_model::Period;
use culvert_tls::Files;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use serde::Deserialize;

/// The beginnings of librdkafka's properties that cannot lose, repeat, reorder or expose a record.
const HARMLESS: [&str; 19] = [
    "batch.num.messages",
    "broker.address.",
    "client.dns.lookup",
    "client.id",
    "client.rack",
    "compression.",
    "connections.max.idle.ms",
    "fetch.",
    "linger.ms",
    "max.partition.fetch.bytes",
    "metadata.max.age.ms",
    "reconnect.backoff.",
    "retry.backoff.",
    "socket.",
    "ssl.cipher.suites",
    "ssl.crl.location",
    "ssl.curves.list",
    "ssl.sigalgs.list",
    "topic.metadata.refresh.",
];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    pub brokers: String,
    pub prefix: String,
    pub partitions: u16,
    pub replicas: Option<u8>,
    pub retention: Period,
    /// Without it, on wherever there is a credential to protect.
    tls: Option<bool>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    sasl_mechanism: String,
    username: Option<String>,
    password: Option<String>,
    properties: toml::Table,
}

impl Default for Kafka {
    fn default() -> Self {
        Kafka {
            brokers: "127.0.0.1:9092".to_owned(),
            prefix: "culvert".to_owned(),
            partitions: 6,
            replicas: None,
            retention: Period(Duration::from_hours(35 * 24)),
            sasl_mechanism: "SCRAM-SHA-512".to_owned(),
            tls: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            username: None,
            password: None,
            properties: toml::Table::new(),
        }
    }
}

impl Kafka {
    /// The name of one of Culvert's topics or groups.
    pub fn name(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.prefix)
    }

    fn tls_files(&self) -> Files<'_> {
        Files {
            ca: self.ca_file.as_deref(),
            certificate: self.cert_file.as_deref(),
            key: self.key_file.as_deref(),
        }
    }

    fn mechanism(&self) -> String {
        self.sasl_mechanism.trim().to_uppercase().replace('_', "-")
    }

    /// Adds how to connect, and then the user's own properties.
    pub(crate) fn apply_to(&self, client: &mut ClientConfig) {
        let files = self.tls_files();
        let is_tls = self.tls.unwrap_or(self.username.is_some() || files.are_given());
        let transport = if is_tls { "ssl" } else { "plaintext" };
        client.set("bootstrap.servers", &self.brokers).set("security.protocol", transport);
        if let (Some(username), Some(password)) = (&self.username, &self.password) {
            client
                .set("security.protocol", format!("sasl_{transport}"))
                .set("sasl.mechanism", self.mechanism())
                .set("sasl.username", username)
                .set("sasl.password", password);
        }
        let key = files.key.or(files.certificate);
        for (name, file) in [("ca", files.ca), ("certificate", files.certificate), ("key", key)] {
            if let Some(file) = file {
                client.set(format!("ssl.{name}.location"), file.to_string_lossy());
            }
        }
        for (name, value) in flattened("", &self.properties) {
            client.set(name, value);
        }
    }

    /// With the key that is wrong.
    pub(super) fn validate(&self) -> Result<(), (&'static str, String)> {
        let refuse = |key, why: &str| Err((key, why.to_owned()));
        super::topic_name(&self.prefix).map_err(|why| ("prefix", why))?;
        if self.partitions == 0 {
            return refuse("partitions", "there must be at least one partition");
        } else if self.replicas == Some(0) {
            return refuse("replicas", "there must be at least one replica");
        } else if self.tls == Some(false) && self.tls_files().are_given() {
            return refuse("tls", "it is off, though a TLS file is given");
        }
        self.tls_files().validate().map_err(|why| ("key_file", why))?;
        if self.username.is_some() != self.password.is_some() {
            return refuse("username", "SASL needs both kafka.username and kafka.password");
        } else if !["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&&*self.mechanism()) {
            return refuse("sasl_mechanism", "it is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512");
        }
        for (name, value) in flattened("", &self.properties) {
            validate_property(&name, &value).map_err(|why| ("properties", why))?;
        }
        Ok(())
    }
}

fn validate_property(name: &str, value: &str) -> Result<(), String> {
    if !HARMLESS.iter().any(|harmless| name.starts_with(harmless)) {
        let why = "cannot be set, since delivery or security may rest on it. These can";
        let harmless =
            HARMLESS.map(|it| if it.ends_with('.') { format!("{it}*") } else { it.to_owned() });
        return Err(format!("{name} {why}: {}", harmless.join(" ")));
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Err(KafkaError::ClientConfig(_, why, ..)) => Err(why),
        _ => Ok(()),
    }
}

/// TOML makes tables of an unquoted `a.b`, and a variable's name has `_` for a dot.
fn flattened(prefix: &str, table: &toml::Table) -> Vec<(String, String)> {
    let entries =
        table.iter().map(|(key, value)| (format!("{prefix}{}", key.replace('_', ".")), value));
    let flatten = |(name, value): (String, &toml::Value)| match value {
        toml::Value::Table(inner) => flattened(&format!("{name}."), inner),
        // Two spellings of one property would be applied in no set order.
        toml::Value::String(text) => {
            vec![(name.replace("compression.type", "compression.codec"), text.clone())]
        }
        other => vec![(name, other.to_string())],
    };
    entries.flat_map(flatten).collect()
}
