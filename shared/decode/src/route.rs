use culvert_model::Filter;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::formats::sparkplug;
use crate::mapping::{Path, Profiles};
use crate::{Format, Mapping};

/// Level names that identify the sensor, best first.
const ID_LEVELS: [&str; 3] = ["sensor_id", "device_id", "asset_id"];

/// Where the messages under one filter go, and how they are read.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RouteSettings")]
pub struct Route {
    pub name: String,
    /// In lower case, as the configuration's keys are.
    pub broker: String,
    pub filter: Filter,
    /// Kafka topics that get a copy of the bytes.
    pub kafka_topics: Vec<String>,
    /// Sparkplug nodes may be asked to publish their births again.
    pub rebirth: bool,
    /// The replica of ingress that takes it.
    pub replica: u8,
    format: Option<Format>,
    profile: Option<String>,
    devices: Vec<Device>,
    mapping: Mapping,
    key_levels: Vec<usize>,
    id_level: Option<usize>,
    district_level: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RouteSettings {
    name: Option<String>,
    broker: Option<String>,
    filter: Option<Filter>,
    format: Option<Format>,
    kafka_topics: Vec<String>,
    key: Option<Vec<String>>,
    profile: Option<String>,
    devices: Vec<Device>,
    mapping: Mapping,
    rebirth: bool,
    replica: u8,
}

/// One LoRaWAN application often carries several makers' devices.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Device {
    /// A sensor id or a model, with `*` and `?`.
    #[serde(rename = "match")]
    pattern: String,
    profile: String,
}

impl TryFrom<RouteSettings> for Route {
    type Error = String;

    fn try_from(settings: RouteSettings) -> Result<Route, String> {
        let RouteSettings {
            name,
            broker,
            filter,
            format,
            kafka_topics,
            key,
            profile,
            devices,
            mapping,
            rebirth,
            replica,
        } = settings;
        let filter = filter
            .or(format.map(Format::usual_filter))
            .ok_or("a route needs a filter or a format")?;
        let is_sparkplug = format == Some(Format::Sparkplug);
        if (rebirth && !is_sparkplug) || (key.is_some() && is_sparkplug) {
            return Err(
                "`rebirth` is only for Sparkplug, and `key` is for all but Sparkplug".to_owned()
            );
        }
        let level =
            |name: &String| filter.level_named(name).ok_or_else(|| no_such_level(name, &filter));
        let id_level = match &mapping.sensor_id {
            Some(Path::Level(name)) => Some(level(name)?),
            _ => ID_LEVELS.iter().find_map(|name| filter.level_named(name)),
        };
        let name = name.unwrap_or_else(|| {
            broker.as_ref().map_or(filter.to_string(), |broker| format!("{broker} {filter}"))
        });
        Ok(Route {
            name,
            broker: broker.as_deref().unwrap_or(Route::MAIN_BROKER).to_lowercase(),
            format: format
                .or((kafka_topics.is_empty() || profile.is_some()).then_some(Format::Json)),
            key_levels: match key {
                Some(names) => names.iter().map(level).collect::<Result<_, _>>()?,
                None => id_level.into_iter().collect(),
            },
            id_level,
            district_level: filter.level_named("district"),
            filter,
            kafka_topics,
            rebirth,
            replica,
            profile,
            devices,
            mapping,
        })
    }
}

fn no_such_level(name: &str, filter: &Filter) -> String {
    format!("{{{name}}} is no level of {filter}; name one of its + levels so")
}

impl Route {
    /// The name of the `[mqtt]` section's broker.
    pub const MAIN_BROKER: &str = "mqtt";

    pub(crate) fn usual(name: &str, format: Format) -> Route {
        let settings = RouteSettings {
            name: Some(name.to_owned()),
            format: Some(format),
            ..RouteSettings::default()
        };
        settings.try_into().expect("built-in routes are valid")
    }

    pub fn copying(
        name: String,
        broker: String,
        filter: Filter,
        topic: String,
        replica: u8,
    ) -> Route {
        let (name, broker, filter, key) =
            (Some(name), Some(broker), Some(filter), Some(Vec::new()));
        let settings = RouteSettings {
            name,
            broker,
            filter,
            key,
            replica,
            kafka_topics: vec![topic],
            ..RouteSettings::default()
        };
        settings.try_into().expect("it names no level")
    }

    /// Whether its messages go to the raw topic, and so to the normaliser.
    pub fn is_decoded(&self) -> bool {
        self.format.is_some()
    }

    pub fn format(&self) -> Format {
        self.format.unwrap_or(Format::Json)
    }

    /// Appends the Kafka key, which keeps one device's messages in order.
    pub fn write_key(&self, topic: &str, key: &mut String) {
        if self.format == Some(Format::Sparkplug)
            && let Some(address) = sparkplug::Address::parse(topic)
        {
            return key.push_str(&address.node_id());
        }
        if self.key_levels.is_empty() {
            key.push_str(topic);
        }
        for (count, index) in self.key_levels.iter().enumerate() {
            key.extend((count > 0).then_some('/'));
            key.push_str(level(topic, *index).unwrap_or_default());
        }
    }

    pub(crate) fn sensor_id<'t>(&self, topic: &'t str) -> Option<&'t str> {
        level(topic, self.id_level?)
    }

    pub(crate) fn district<'t>(&self, topic: &'t str) -> Option<&'t str> {
        level(topic, self.district_level?).filter(|name| !name.is_empty())
    }

    pub(crate) fn level<'t>(&self, topic: &'t str, name: &str) -> Option<&'t str> {
        level(topic, self.filter.level_named(name)?)
    }

    /// Fails if a profile is unknown, or does not fit the route.
    pub fn mappings(&self, profiles: &Profiles) -> Result<Mappings, String> {
        let with_profile = |name: Option<&String>| {
            let mapping = match name.map(|name| name.to_lowercase()) {
                None => self.mapping.clone(),
                Some(name) => self.mapping.over(
                    &name,
                    profiles.get(&name).ok_or_else(|| {
                        let known: Vec<_> = profiles.keys().map(String::as_str).collect();
                        format!("there is no profile {name:?}; use one of {}", known.join(", "))
                    })?,
                ),
            };
            self.check(&mapping).map(|()| mapping)
        };
        let for_device = |device: &Device| {
            Ok((
                WildMatch::new_case_insensitive(&device.pattern),
                with_profile(Some(&device.profile))?,
            ))
        };
        let by_device = self.devices.iter().map(for_device).collect::<Result<_, String>>()?;
        Ok(Mappings { by_device, otherwise: with_profile(self.profile.as_ref())? })
    }

    fn check(&self, mapping: &Mapping) -> Result<(), String> {
        for path in mapping.paths() {
            if let Path::Level(name) = path
                && self.filter.level_named(name).is_none()
            {
                return Err(no_such_level(name, &self.filter));
            }
        }
        if mapping.x.is_some() != mapping.y.is_some() {
            return Err("a position needs both x and y".to_owned());
        }
        let has_own_rules = matches!(self.format(), Format::Senml | Format::Sparkplug);
        if has_own_rules
            && (mapping.time.is_some() || matches!(mapping.sensor_id, Some(Path::Field(_))))
        {
            return Err(
                "in SenML and Sparkplug, the time and the id are not read from a path".to_owned()
            );
        }
        Ok(())
    }
}

/// A route's mapping for each of its devices.
#[derive(Default)]
pub struct Mappings {
    by_device: Vec<(WildMatch, Mapping)>,
    otherwise: Mapping,
}

impl Mappings {
    pub(crate) fn of<'n>(&self, names: impl FnOnce() -> [Option<&'n str>; 2]) -> &Mapping {
        if self.by_device.is_empty() {
            return &self.otherwise;
        }
        let names = names();
        let found = self
            .by_device
            .iter()
            .find(|(pattern, _)| names.iter().flatten().any(|name| pattern.matches(name)));
        found.map_or(&self.otherwise, |(_, mapping)| mapping)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Mapping> {
        self.by_device.iter().map(|(_, mapping)| mapping).chain([&self.otherwise])
    }
}

fn level(topic: &str, index: usize) -> Option<&str> {
    levels(topic).nth(index)
}

/// As `split('/')`, whose searcher costs more to set up than a topic takes to read.
pub(crate) fn levels(topic: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(topic);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = text.bytes().position(|byte| byte == b'/').unwrap_or(text.len());
        rest = text.get(end + 1..);
        text.get(..end)
    })
}
