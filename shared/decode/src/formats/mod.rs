//! One module for each payload format, each with one `read`.

pub(crate) mod chirpstack;
pub(crate) mod geojson;
pub(crate) mod json;
mod lorawan;
pub(crate) mod senml;
pub mod sparkplug;
pub(crate) mod status;
pub(crate) mod ttn;

use std::str::FromStr;

use culvert_model::Filter;
use serde::Deserialize;

use crate::Route;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Format {
    Json,
    Status,
    Ttn,
    Chirpstack,
    Geojson,
    Senml,
    Sparkplug,
}

const NAMES: [(&str, Format); 7] = [
    ("json", Format::Json),
    ("status", Format::Status),
    ("ttn", Format::Ttn),
    ("chirpstack", Format::Chirpstack),
    ("geojson", Format::Geojson),
    ("senml", Format::Senml),
    ("sparkplug", Format::Sparkplug),
];

impl Format {
    pub(crate) fn usual_filter(self) -> Filter {
        let filter = match self {
            Format::Json | Format::Geojson | Format::Senml => {
                "city/manholes/{district}/{asset_id}/telemetry"
            }
            Format::Status => "city/manholes/{district}/{asset_id}/status",
            Format::Ttn => "v3/+/devices/{device_id}/#",
            Format::Chirpstack => "application/+/device/{device_id}/#",
            Format::Sparkplug => "spBv1.0/#",
        };
        filter.parse().expect("built-in filters are valid")
    }

    /// The topic tree that the format's senders use unless told otherwise.
    pub fn usual_routes(self) -> Vec<Route> {
        let has_status = matches!(self, Format::Json | Format::Geojson | Format::Senml);
        let status = has_status.then(|| Route::usual("status", Format::Status));
        [Route::usual("telemetry", self)].into_iter().chain(status).collect()
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Format, String> {
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, format)| *format).ok_or_else(|| {
            format!(
                "unknown format {name:?}; use one of {}",
                NAMES.map(|(name, _)| name).join(", ")
            )
        })
    }
}

impl TryFrom<String> for Format {
    type Error = String;

    fn try_from(name: String) -> Result<Format, String> {
        name.parse()
    }
}
