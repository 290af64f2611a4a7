use std::collections::BTreeMap;
use std::time::Duration;

use culvert_model::{Named, Period, Text};
use serde::Deserialize;

use crate::Thresholds;

/// The `[alerts]` section. Names of profiles, districts and assets are in lower case.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// How often ingress says that it is connected.
    pub tick: Period,
    /// Longitudes and latitudes of a polygon that no sensor should leave.
    pub(crate) area: Vec<(f64, f64)>,
    thresholds: Overrides,
    profiles: BTreeMap<Text, Overrides>,
    districts: BTreeMap<Text, Overrides>,
    assets: BTreeMap<Text, Overrides>,
}

impl Default for Rules {
    fn default() -> Self {
        Rules {
            tick: Period(Duration::from_secs(10)),
            area: Vec::new(),
            thresholds: Overrides::default(),
            profiles: BTreeMap::new(),
            districts: BTreeMap::new(),
            assets: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Named<f64>")]
struct Overrides(Named<f64>);

impl TryFrom<Named<f64>> for Overrides {
    type Error = String;

    fn try_from(values: Named<f64>) -> Result<Overrides, String> {
        values.iter().try_for_each(|(name, value)| Thresholds::default().set(name, *value))?;
        Ok(Overrides(values))
    }
}

/// What a threshold can be set for.
#[derive(Default)]
pub(crate) struct Scope<'a> {
    pub(crate) profile: Option<&'a str>,
    pub(crate) district: Option<&'a str>,
    pub(crate) asset_id: Option<&'a str>,
    pub(crate) installation: Option<&'a Named<f64>>,
}

impl Rules {
    pub fn validate(&self, is_profile: impl Fn(&str) -> bool) -> Result<(), String> {
        if let Some(name) = self.profiles.keys().find(|name| !is_profile(name)) {
            return Err(format!("alerts.profiles names {name:?}, which is no profile"));
        }
        if (1..3).contains(&self.area.len())
            || self.area.iter().any(|(lon, lat)| lon.abs() > 180.0 || lat.abs() > 90.0)
        {
            return Err("alerts.area is three or more [longitude, latitude]".to_owned());
        }
        if !(Duration::from_millis(100)..=Duration::from_hours(24)).contains(&self.tick.0) {
            return Err("alerts.tick is from 100ms to 24h".to_owned());
        }
        Ok(())
    }

    /// The pipeline is blind when no tick has crossed it for this long.
    pub fn blind_after(&self) -> Duration {
        12 * self.tick.0
    }

    /// The narrowest scope that sets a threshold decides it.
    pub(crate) fn thresholds(&self, scope: &Scope<'_>) -> Thresholds {
        fn of<'a>(
            table: &'a BTreeMap<Text, Overrides>,
            name: Option<&str>,
        ) -> Option<&'a Named<f64>> {
            Some(&table.get(&Text::from_str_to_lowercase(name.filter(|_| !table.is_empty())?))?.0)
        }
        let mut thresholds = Thresholds::default();
        if scope.profile == Some("dragino-door") {
            // The smaller models run on two alkaline cells.
            (thresholds.battery_low_v, thresholds.battery_empty_v, thresholds.battery_drop_v) =
                (2.5, 2.1, 0.15);
        }
        let layers = [
            Some(&self.thresholds.0),
            of(&self.profiles, scope.profile),
            of(&self.districts, scope.district),
            of(&self.assets, scope.asset_id),
            scope.installation,
        ];
        for (name, value) in layers.into_iter().flatten().flat_map(Named::iter) {
            // A later release may have stored one that this one does not know.
            _ = thresholds.set(name, *value);
        }
        thresholds
    }
}
