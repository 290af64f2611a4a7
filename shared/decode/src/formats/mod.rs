//! One module for each payload format, each with one `read`.

mod json;
mod status;

use std::str::FromStr;

use culvert_model::Reject;
use serde::Deserialize;

use crate::Route;
use crate::draft::{Context, Drafts};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Format {
    Json,
    Status,
}

const NAMES: [(&str, Format); 2] = [("json", Format::Json), ("status", Format::Status)];

impl Format {
    pub(crate) fn read(self, context: &Context<'_>, drafts: &mut Drafts) -> Result<(), Reject> {
        match self {
            Format::Json => json::read(context, drafts),
            Format::Status => status::read(context, drafts),
        }
    }

    /// The topic tree that the format's senders use unless told otherwise.
    pub fn usual_routes(self) -> Vec<Route> {
        let telemetry = "city/manholes/{district}/{asset_id}/telemetry";
        let status = "city/manholes/{district}/{asset_id}/status";
        let status = Route::built_in("status", status, Format::Status);
        match self {
            Format::Json => vec![Route::built_in("telemetry", telemetry, self), status],
            Format::Status => vec![status],
        }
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
