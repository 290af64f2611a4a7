use std::path::PathBuf;

use culvert_tls::Files;
use serde::Deserialize;

use crate::mqtt::Address;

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
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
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
            cert_file: None,
            key_file: None,
            edges: false,
        }
    }
}

impl Broker {
    pub(crate) fn tls_files(&self) -> Files<'_> {
        Files {
            ca: self.ca_file.as_deref(),
            certificate: self.cert_file.as_deref(),
            key: self.key_file.as_deref(),
        }
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        if !Address::parse(&self.url)?.is_tls && self.tls_files().are_given() {
            return Err(
                "it would be plain text, though a TLS file is given; write mqtts:// or wss://"
                    .to_owned(),
            );
        }
        self.tls_files().validate()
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
