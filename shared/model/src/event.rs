use serde::{Deserialize, Serialize};

use crate::{Flags, Metrics, Text, Time, avro_record};

/// A record of the readings topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub source: Source,
    pub body: Body,
}

avro_record!(Event, "../schemas/event.v1.avsc");

/// Names one MQTT message: an ingress never gives two the same receipt time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    pub ingress: Text,
    pub received_at: Time,
}

/// Each variant has the name of its branch of the Avro union.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    #[serde(rename = "culvert.Reading")]
    Reading(Reading),
    #[serde(rename = "culvert.Presence")]
    Presence(Presence),
    #[serde(rename = "culvert.Tick")]
    Tick(Tick),
    #[serde(rename = "culvert.Replace")]
    Replace(Replace),
    #[serde(rename = "culvert.Retract")]
    Retract(Retract),
}

impl Body {
    /// The record's Kafka key. A tick has none: it goes to every partition.
    pub fn sensor_id(&self) -> Option<&Text> {
        match self {
            Body::Reading(reading) | Body::Replace(Replace { reading }) => Some(&reading.sensor_id),
            Body::Presence(Presence { sensor_id, .. })
            | Body::Retract(Retract { sensor_id, .. }) => Some(sensor_id),
            Body::Tick(_) => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub sensor_id: Text,
    pub observed_at: Time,
    pub time_source: TimeSource,
    pub metrics: Metrics,
    pub flags: Flags,
    pub position: Option<Position>,
    pub district: Option<Text>,
    pub profile: Option<Text>,
}

/// Whose clock gave a reading its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeSource {
    #[default]
    Device,
    /// A LoRaWAN network server.
    Network,
    /// Ingress, because the message had no usable time.
    Receipt,
}

impl TimeSource {
    pub const ALL: [TimeSource; 3] = [TimeSource::Device, TimeSource::Network, TimeSource::Receipt];

    pub fn as_str(self) -> &'static str {
        match self {
            TimeSource::Device => "device",
            TimeSource::Network => "network",
            TimeSource::Receipt => "receipt",
        }
    }
}

/// Where a sensor said it was, in WGS 84 and in the city's CRS.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub lon: f64,
    pub lat: f64,
    pub projected: Option<Point>,
}

impl Position {
    /// Between two longitudes and latitudes, on a sphere: good to half a percent.
    pub fn metres_between((lon_a, lat_a): (f64, f64), (lon_b, lat_b): (f64, f64)) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let shrink = lat_a.to_radians().cos() * lat_b.to_radians().cos();
        2.0 * 6_371_000.0
            * (haversine(lat_b - lat_a) + shrink * haversine(lon_b - lon_a)).sqrt().min(1.0).asin()
    }
}

/// `x` is the easting or longitude, whatever axis order the CRS declares.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub epsg: i32,
    pub x: f64,
    pub y: f64,
}

impl Point {
    pub const WGS84: i32 = 4326;

    pub fn wgs84(lon: f64, lat: f64) -> Point {
        Point { epsg: Point::WGS84, x: lon, y: lat }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub sensor_id: Text,
    pub observed_at: Time,
    pub online: bool,
    pub district: Option<Text>,
}

/// Everything that the source's ingress wrote to this raw partition earlier has been decoded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub raw_partition: i32,
    pub raw_partitions: i32,
}

/// The whole reading for its key, after its source was decoded again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replace {
    pub reading: Reading,
}

/// No reading has this key, after its source was decoded again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retract {
    pub sensor_id: Text,
    pub observed_at: Time,
}
