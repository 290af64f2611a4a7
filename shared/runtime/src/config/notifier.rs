use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use culvert_decode::Route;
use culvert_model::{AlertKind, Period};
use serde::Deserialize;
use url::Url;

use super::Config;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notifier {
    pub channels: BTreeMap<String, Channel>,
    pub remind_after: Period,
    pub reminders: u16,
    pub dead_man_url: Option<Url>,
}

impl Default for Notifier {
    fn default() -> Self {
        Notifier {
            channels: BTreeMap::new(),
            remind_after: Period(Duration::from_mins(15)),
            reminders: 4,
            dead_man_url: None,
        }
    }
}

impl Notifier {
    pub fn is_configured(&self) -> bool {
        !self.channels.is_empty() || self.dead_man_url.is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Channel {
    webhook: Option<Url>,
    secret: Option<String>,
    alertmanager: Option<Url>,
    mqtt_topic: Option<String>,
    broker: Option<String>,
    kinds: Option<Vec<AlertKind>>,
    /// Also tell of an episode's end.
    pub clears: bool,
}

pub enum Destination<'a> {
    Webhook { url: &'a Url, key: Vec<u8> },
    Alertmanager(&'a Url),
    Mqtt { broker: &'a super::Broker, topic: &'a str },
}

impl Channel {
    /// Batteries and signal make a work list, and wake nobody unless they are asked for.
    pub fn carries(&self, kind: &str) -> bool {
        let is_it = |other: &AlertKind| other.as_str() == kind;
        match &self.kinds {
            Some(kinds) => kinds.iter().any(is_it),
            None => ![AlertKind::BatteryDecay, AlertKind::BatteryLow, AlertKind::WeakSignal]
                .iter()
                .any(is_it),
        }
    }

    pub(super) fn broker_name(&self) -> Option<String> {
        self.mqtt_topic
            .as_ref()
            .map(|_| self.broker.as_deref().unwrap_or(Route::MAIN_BROKER).to_lowercase())
    }

    pub fn destination<'a>(&'a self, config: &'a Config) -> Result<Destination<'a>, String> {
        let http = |url: &'a Url| {
            Some(url)
                .filter(|url| ["http", "https"].contains(&url.scheme()))
                .ok_or("its URL must be http or https")
        };
        match (
            &self.webhook,
            &self.alertmanager,
            self.mqtt_topic.as_deref().zip(self.broker_name()),
        ) {
            (Some(url), None, None) => {
                let secret = self.secret.as_deref().unwrap_or_default().trim();
                let key = BASE64_STANDARD
                    .decode(secret.strip_prefix("whsec_").unwrap_or(secret))
                    .ok()
                    .filter(|key| key.len() >= 24);
                let key = key.ok_or("a webhook needs a secret of 24 bytes or more in base64; `openssl rand -base64 32` makes one")?;
                Ok(Destination::Webhook { url: http(url)?, key })
            }
            (None, Some(url), None) => Ok(Destination::Alertmanager(http(url)?)),
            (None, None, Some((topic, name))) => {
                let broker = config
                    .broker(&name)
                    .ok_or_else(|| format!("there is no section [brokers.{name}]"))?;
                if topic.is_empty() || topic.contains(['+', '#', '\0']) {
                    return Err("mqtt_topic must be a topic, with no wildcard".to_owned());
                }
                let published = format!("{topic}/+/+").parse()?;
                match config.routes.iter().find(|route| {
                    route.broker == name && route.is_decoded() && route.filter.overlaps(&published)
                }) {
                    Some(route) => Err(format!(
                        "route {:?} would read its notices back as readings",
                        route.name
                    )),
                    None => Ok(Destination::Mqtt { broker, topic }),
                }
            }
            _ => Err("a channel has one of webhook, alertmanager and mqtt_topic".to_owned()),
        }
    }
}
