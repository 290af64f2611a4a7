use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::{Episode, Text, Time, avro_record};

/// A record of the actions topic. It has a topic of its own, so no revision of an episode erases it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub id: String,
    pub kind: ActionKind,
    pub taken_at: Time,
    pub taken_by: String,
    pub note: String,
    pub episode_id: Option<String>,
    pub asset_id: Option<Text>,
    pub district: Option<Text>,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
}

avro_record!(Action, "../schemas/action.v1.avsc");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ActionKind {
    Acknowledge,
    /// An episode is told to nobody until `ends_at`.
    Shelve,
    /// What begins and ends in the window, at an asset or in a district, is told to nobody.
    Maintenance,
}

impl ActionKind {
    pub fn as_str(self) -> &'static str {
        match self {
            ActionKind::Acknowledge => "acknowledge",
            ActionKind::Shelve => "shelve",
            ActionKind::Maintenance => "maintenance",
        }
    }
}

/// All that operators have done. The view `gis.alarm_history` judges the same way.
#[derive(Default)]
pub struct Actions {
    acknowledged: HashSet<String>,
    /// When each episode was last shelved, and until when.
    shelved: HashMap<String, (Time, Option<Time>)>,
    windows: HashMap<String, Action>,
}

impl Actions {
    pub fn apply(&mut self, action: Action) {
        match (action.kind, action.episode_id.clone()) {
            (ActionKind::Acknowledge, Some(id)) => {
                self.acknowledged.insert(id);
            }
            (ActionKind::Shelve, Some(id)) => {
                let newest = self.shelved.entry(id).or_default();
                *newest = (*newest).max((action.taken_at, action.ends_at));
            }
            _ => {
                self.windows.insert(action.id.clone(), action);
            }
        }
    }

    pub fn is_acknowledged(&self, episode: &Episode) -> bool {
        self.acknowledged.contains(&episode.id)
    }

    pub fn is_shelved(&self, episode: &Episode, now: Time) -> bool {
        self.shelved.get(&episode.id).is_some_and(|(_, until)| Some(now) < *until)
    }

    /// Judged on event time. An episode that outlasts its window is no longer suppressed.
    pub fn is_suppressed(
        &self,
        episode: &Episode,
        asset_id: Option<&str>,
        district: Option<&str>,
        now: Time,
    ) -> bool {
        self.windows.values().any(|window| {
            let names = |own: &Option<Text>, other| own.is_some() && own.as_deref() == other;
            (names(&window.asset_id, asset_id) || names(&window.district, district))
                && (window.starts_at..window.ends_at).contains(&Some(episode.raised_at))
                && Some(episode.cleared_at.unwrap_or(now)) <= window.ends_at
        })
    }
}
