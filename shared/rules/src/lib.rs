//! Alarm rules: pure functions of a sensor's readings, in event time.
//!
//! A rule judges a reading, and a [`Timeline`] turns the verdicts into episodes however late,
//! repeated or shuffled they come.

mod cover;
mod thresholds;
mod timeline;

use culvert_model::{AlertKind, Episode, Reading, Time, avro_record};
use serde::{Deserialize, Serialize};

pub use cover::CoverRule;
pub use thresholds::Thresholds;
use timeline::Timeline;

/// The thresholds of every rule.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub cover: CoverRule,
}

/// What the rules remember of one sensor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sensor {
    cover: Timeline,
}

avro_record!(Sensor, "../schemas/sensor.v1.avsc");

impl Rules {
    pub fn validate(&self) -> Result<(), String> {
        self.cover.validate()
    }

    /// The episodes that this reading begins or revises.
    pub fn judge(&self, sensor: &mut Sensor, reading: &Reading, received_at: Time) -> Vec<Episode> {
        let Some(alarming) = self.cover.is_open(&reading.metrics) else { return Vec::new() };
        let evidence = || cover::evidence(&reading.metrics);
        let revised = sensor.cover.record(reading.observed_at, alarming, received_at, evidence);
        revised.into_iter().map(|span| span.episode(AlertKind::CoverTripped, reading)).collect()
    }
}
