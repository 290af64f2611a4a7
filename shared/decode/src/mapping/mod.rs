//! What a payload does not say about itself. A profile is a mapping with a name.

mod metric;
mod path;
mod units;

use std::collections::BTreeMap;

use culvert_model::{Reject, RejectCode, Text};
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::crs::Epsg;
use crate::draft::Draft;
use metric::MetricRule;
pub use path::Path;

pub type Profiles = BTreeMap<String, Mapping>;

/// The profiles in the binary. The configuration's own come first.
pub fn shipped_profiles() -> Profiles {
    let files = [
        include_str!("../../profiles/dingtek.toml"),
        include_str!("../../profiles/dragino.toml"),
        include_str!("../../profiles/milesight.toml"),
    ];
    toml::from_str(&files.concat()).expect("shipped profiles are valid")
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    #[serde(skip)]
    pub(crate) profile: Option<Text>,
    pub(crate) sensor_id: Option<Path>,
    pub(crate) time: Option<Path>,
    pub(crate) time_format: Option<String>,
    #[serde(with = "jiff::fmt::serde::tz::optional")]
    pub(crate) time_zone: Option<TimeZone>,
    #[serde(alias = "lon", alias = "easting")]
    pub(crate) x: Option<Path>,
    #[serde(alias = "lat", alias = "northing")]
    pub(crate) y: Option<Path>,
    pub(crate) crs: Option<Epsg>,
    required: Vec<Text>,
    #[serde(deserialize_with = "metric::rules")]
    metrics: Vec<MetricRule>,
}

impl Mapping {
    /// This mapping's settings, and the profile's where it has none.
    pub(crate) fn over(&self, name: &str, profile: &Mapping) -> Mapping {
        let (own, base) = (self.clone(), profile.clone());
        let is_inherited = |rule: &MetricRule| self.metrics.iter().all(|own| own.name != rule.name);
        Mapping {
            profile: Some(name.into()),
            sensor_id: own.sensor_id.or(base.sensor_id),
            time: own.time.or(base.time),
            time_format: own.time_format.or(base.time_format),
            time_zone: own.time_zone.or(base.time_zone),
            x: own.x.or(base.x),
            y: own.y.or(base.y),
            crs: own.crs.or(base.crs),
            required: [own.required, base.required].concat(),
            metrics: base.metrics.into_iter().filter(is_inherited).chain(own.metrics).collect(),
        }
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.sensor_id, &self.time, &self.x, &self.y].into_iter().flatten()
    }

    pub(crate) fn reads(&self, metric: &str) -> bool {
        self.metrics
            .iter()
            .flat_map(|rule| &rule.from)
            .any(|from| from.eq_ignore_ascii_case(metric))
    }

    /// Renames, converts and checks the draft's metrics. Others stay as they came.
    pub(crate) fn apply(&self, draft: &mut Draft) -> Result<(), Reject> {
        if !self.metrics.is_empty() {
            let found: Vec<_> =
                self.metrics.iter().filter_map(|rule| Some((rule, rule.source(draft)?))).collect();
            let outcomes: Vec<_> =
                found.iter().map(|(rule, source)| rule.convert(draft, *source)).collect();
            let mut index = 0..;
            draft.metrics.retain(|(name, _)| {
                let index = index.next();
                found.iter().all(|(rule, source)| Some(*source) != index && rule.name != *name)
            });
            for ((rule, _), outcome) in found.into_iter().zip(outcomes) {
                match outcome {
                    Ok(value) => draft.add(&rule.name, value)?,
                    Err(why) => draft.flag(rule.name.clone(), why)?,
                }
            }
        }
        match self.required.iter().find(|name| !draft.has(name)) {
            Some(name) => Err(RejectCode::Incomplete.because(format_args!("`{name}` is required"))),
            None => Ok(()),
        }
    }
}
