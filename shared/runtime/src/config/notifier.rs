use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use culvert_model::{AlertKind, Filter, Period};
use serde::Deserialize;
use url::Url;

use super::{Broker, Config, broker_name, is_http};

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
    Mqtt { broker: &'a Broker, topic: &'a str },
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
        self.mqtt_topic.as_ref().map(|_| broker_name(self.broker.as_deref()))
    }

    pub fn destination<'a>(&'a self, config: &'a Config) -> Result<Destination<'a>, String> {
        let http = |url: &'a Url| {
            if is_http(url) { Ok(url) } else { Err("its URL must be http or https") }
        };
        let mqtt = self.mqtt_topic.as_deref().zip(self.broker_name());
        match (&self.webhook, &self.alertmanager, mqtt) {
            (Some(url), None, None) => {
                let key = self.signing_key()?;
                Ok(Destination::Webhook { url: http(url)?, key })
            }
            (None, Some(url), None) => Ok(Destination::Alertmanager(http(url)?)),
            (None, None, Some((topic, name))) => {
                let broker = config.require_broker(&name)?;
                validate_topic(topic, &name, config)?;
                Ok(Destination::Mqtt { broker, topic })
            }
            _ => Err("a channel has one of webhook, alertmanager and mqtt_topic".to_owned()),
        }
    }

    fn signing_key(&self) -> Result<Vec<u8>, &'static str> {
        let secret = self.secret.as_deref().unwrap_or_default().trim();
        match BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)) {
            Ok(key) if key.len() >= 24 => Ok(key),
            _ => Err("a webhook needs a secret of 24 bytes or more in base64; \
                      `openssl rand -base64 32` makes one"),
        }
    }
}

fn validate_topic(topic: &str, broker: &str, config: &Config) -> Result<(), String> {
    if topic.is_empty() || topic.contains(['+', '#', '\0']) {
        return Err("mqtt_topic must be a topic, with no wildcard".to_owned());
    }
    let published: Filter = format!("{topic}/+/+").parse()?;
    for route in &config.routes {
        if route.broker == broker && route.is_decoded() && route.filter.overlaps(&published) {
            return Err(format!("route {:?} would read its notices back as readings", route.name));
        }
    }
    Ok(())
}
