//! Three things, not one: an asset is a place, a device measures, and an installation puts a device
//! in an asset for a time.

use compact_str::format_compact;
use serde::{Deserialize, Serialize};

use crate::{Named, Point, Text, Time, avro_record};

/// A record of the assets topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub revision: i64,
    pub entry: Entry,
}

avro_record!(Registration, "../schemas/registration.v1.avsc");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    #[serde(rename = "culvert.Asset")]
    Asset(Asset),
    #[serde(rename = "culvert.Device")]
    Device(Device),
}

impl Entry {
    pub fn key(&self) -> Text {
        match self {
            Entry::Asset(asset) => format_compact!("asset/{}", asset.asset_id),
            Entry::Device(device) => format_compact!("device/{}", device.device_id),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asset {
    pub asset_id: Text,
    pub name: Option<Text>,
    pub district: Option<Text>,
    /// As it was imported, so that no round trip through WGS 84 moves it.
    pub surveyed: Point,
    pub lon: f64,
    pub lat: f64,
    pub depth_mm: Option<f64>,
    pub retired_at: Option<Time>,
    pub attributes: Named<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub device_id: Text,
    /// In order of time, and never overlapping.
    pub installations: Vec<Installation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Installation {
    pub asset_id: Text,
    /// `None` if it has always been there.
    pub installed_at: Option<Time>,
    pub removed_at: Option<Time>,
    /// Of the sensor, above the invert.
    pub height_mm: Option<f64>,
    /// Of the chamber, in place of the asset's.
    pub depth_mm: Option<f64>,
    /// When the resting angle is to be learnt anew, in order.
    pub rezeroed_at: Vec<Time>,
    pub thresholds: Named<f64>,
}

impl Installation {
    pub fn covers(&self, time: Time) -> bool {
        self.installed_at <= Some(time)
            && self.removed_at.is_none_or(|removed_at| time < removed_at)
    }
}

/// A DevEUI is one device in any letter case, with or without separators. The SQL function
/// `culvert.device_id` does the same.
pub fn device_id(sensor_id: &str) -> Text {
    let (mut rest, mut digits) = (sensor_id.as_bytes(), Text::default());
    while let [high, low, after @ ..] = rest
        && high.is_ascii_hexdigit()
        && low.is_ascii_hexdigit()
    {
        digits.extend([high, low].map(|digit| char::from(digit.to_ascii_lowercase())));
        rest = match after {
            [] if digits.len() == 16 => return digits,
            [b'-' | b':' | b' ', rest @ ..] => rest,
            rest => rest,
        };
    }
    sensor_id.into()
}
