use serde::{Deserialize, Serialize};
use uuid::{Uuid, uuid};

use crate::{Metrics, Text, Time, avro_record};

/// A record of the alerts topic: one alarm, from raise to clear, in event time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub id: String,
    pub revision: i64,
    /// Text, so that a release can store and send the kinds that a later one adds.
    pub kind: Text,
    pub sensor_id: Text,
    pub district: Option<Text>,
    pub raised_at: Time,
    pub cleared_at: Option<Time>,
    pub reported_at: Time,
    pub evidence: Metrics,
    pub withdrawn: bool,
}

avro_record!(Episode, "../schemas/episode.v1.avsc");

impl Episode {
    pub fn is_over(&self) -> bool {
        self.cleared_at.is_some() || self.withdrawn
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    CoverTripped,
    BatteryDecay,
    BatteryLow,
    WaterHigh,
    WaterRising,
    WeakSignal,
    Geofence,
    SensorSilent,
    DistrictSilent,
    PipelineBlind,
}

impl AlertKind {
    pub fn as_str(self) -> &'static str {
        match self {
            AlertKind::CoverTripped => "cover_tripped",
            AlertKind::BatteryDecay => "battery_decay",
            AlertKind::BatteryLow => "battery_low",
            AlertKind::WaterHigh => "water_high",
            AlertKind::WaterRising => "water_rising",
            AlertKind::WeakSignal => "weak_signal",
            AlertKind::Geofence => "geofence",
            AlertKind::SensorSilent => "sensor_silent",
            AlertKind::DistrictSilent => "district_silent",
            AlertKind::PipelineBlind => "pipeline_blind",
        }
    }

    /// The same on every replay, and when late data moves the episode's start.
    pub fn episode_id(self, sensor_id: &str, triggered_at: Time) -> String {
        const EPISODES: Uuid = uuid!("6f1d3c52-8a47-4e0b-9c35-2b7e5d90a1c4");
        let name = format!("{}/{}/{sensor_id}", self.as_str(), triggered_at.0);
        Uuid::new_v5(&EPISODES, name.as_bytes()).to_string()
    }
}
