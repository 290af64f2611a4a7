use std::net::SocketAddr;

use serde::Deserialize;
use url::Url;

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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Traces {
    /// Of a receiver of OTLP over HTTP.
    pub url: Option<Url>,
    /// The share of messages to follow.
    pub sample: f64,
}

impl Default for Traces {
    fn default() -> Self {
        Traces { url: None, sample: 0.001 }
    }
}
