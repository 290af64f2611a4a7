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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlertKind {
    CoverTripped,
}

impl AlertKind {
    pub fn as_str(self) -> &'static str {
        match self {
            AlertKind::CoverTripped => "cover_tripped",
        }
    }

    /// The same on every replay, and when late data moves the episode's start.
    pub fn episode_id(self, sensor_id: &str, triggered_at: Time) -> String {
        const EPISODES: Uuid = uuid!("6f1d3c52-8a47-4e0b-9c35-2b7e5d90a1c4");
        let name = format!("{}/{}/{sensor_id}", self.as_str(), triggered_at.0);
        Uuid::new_v5(&EPISODES, name.as_bytes()).to_string()
    }
}
