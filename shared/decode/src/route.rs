use culvert_model::Filter;
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::Format;
use crate::crs::Epsg;

/// Level names that identify the sensor, best first.
const ID_LEVELS: [&str; 3] = ["sensor_id", "device_id", "asset_id"];

/// Where the messages under one filter go, and how they are read.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RouteSettings")]
pub struct Route {
    pub name: String,
    pub filter: Filter,
    /// Kafka topics that get a copy of the bytes.
    pub kafka_topics: Vec<String>,
    pub mapping: Mapping,
    format: Option<Format>,
    key_levels: Vec<usize>,
    id_level: Option<usize>,
    district_level: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteSettings {
    name: Option<String>,
    filter: Filter,
    format: Option<Format>,
    #[serde(default)]
    kafka_topics: Vec<String>,
    key: Option<Vec<String>>,
    #[serde(default)]
    mapping: Mapping,
}

/// What a payload does not say about itself.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    pub(crate) time_format: Option<String>,
    #[serde(with = "jiff::fmt::serde::tz::optional")]
    pub(crate) time_zone: Option<TimeZone>,
    pub(crate) crs: Option<Epsg>,
}

impl TryFrom<RouteSettings> for Route {
    type Error = String;

    fn try_from(settings: RouteSettings) -> Result<Route, String> {
        let RouteSettings { name, filter, format, kafka_topics, key, mapping } = settings;
        let id_level = ID_LEVELS.iter().find_map(|name| filter.level_named(name));
        let level = |name: &String| {
            let missing = || format!("key names {{{name}}}, which is no level of {filter}");
            filter.level_named(name).ok_or_else(missing)
        };
        Ok(Route {
            name: name.unwrap_or_else(|| filter.to_string()),
            format: format.or(kafka_topics.is_empty().then_some(Format::Json)),
            key_levels: match key {
                Some(names) => names.iter().map(level).collect::<Result<_, _>>()?,
                None => id_level.into_iter().collect(),
            },
            id_level,
            district_level: filter.level_named("district"),
            filter,
            kafka_topics,
            mapping,
        })
    }
}

impl Route {
    pub(crate) fn built_in(name: &str, filter: &str, format: Format) -> Route {
        let settings = RouteSettings {
            name: Some(name.to_owned()),
            filter: filter.parse().expect("built-in filters are valid"),
            format: Some(format),
            kafka_topics: Vec::new(),
            key: None,
            mapping: Mapping::default(),
        };
        settings.try_into().expect("built-in routes are valid")
    }

    /// Whether its messages go to the raw topic, and so to the normaliser.
    pub fn is_decoded(&self) -> bool {
        self.format.is_some()
    }

    pub(crate) fn format(&self) -> Format {
        self.format.unwrap_or(Format::Json)
    }

    /// Appends the Kafka key, which keeps one device's messages in order.
    pub fn write_key(&self, topic: &str, key: &mut String) {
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
}

fn level(topic: &str, index: usize) -> Option<&str> {
    let mut start = 0;
    let mut levels = topic.as_bytes().split(|&byte| byte == b'/');
    for _ in 0..index {
        start += levels.next()?.len() + 1;
    }
    topic.get(start..start + levels.next()?.len())
}
