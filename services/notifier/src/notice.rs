//! What is said of an episode.

use std::time::Duration;

use culvert_model::{Asset, Episode, Time};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Occasion {
    Raised,
    Reminder(i32),
    Cleared,
    Trial,
}

pub(crate) struct Notice<'a> {
    pub(crate) occasion: Occasion,
    pub(crate) episode: &'a Episode,
    pub(crate) asset: Option<&'a Asset>,
    pub(crate) now: Time,
}

/// The asset's comes before the topic's.
pub(crate) fn district<'a>(episode: &'a Episode, asset: Option<&'a Asset>) -> Option<&'a str> {
    asset.and_then(|asset| asset.district.as_deref()).or(episode.district.as_deref())
}

impl Notice<'_> {
    /// The same on every attempt, so that a receiver can drop a repeat.
    pub(crate) fn id(&self) -> String {
        let Episode { id, revision, .. } = self.episode;
        match self.occasion {
            Occasion::Raised | Occasion::Trial => id.clone(),
            Occasion::Reminder(count) => format!("{id}_reminder_{count}"),
            Occasion::Cleared => format!("{id}_cleared_{revision}"),
        }
    }

    fn district(&self) -> Option<&str> {
        district(self.episode, self.asset)
    }

    /// As in `cover tripped at MH-0472 (north), 4 h late, since cleared`.
    pub(crate) fn summary(&self) -> String {
        let Episode { kind, sensor_id, raised_at, reported_at, cleared_at, withdrawn, .. } =
            self.episode;
        let place = self.asset.map_or(sensor_id, |asset| &asset.asset_id);
        let district = self
            .district()
            .filter(|district| district != place)
            .map(|district| format!(" ({district})"));
        let late = match reported_at.since(*raised_at).as_secs() / 60 {
            minutes @ 5..120 => format!(", {minutes} min late"),
            minutes @ 120.. => format!(", {} h late", (minutes + 30) / 60),
            _ => String::new(),
        };
        let end =
            if *withdrawn { ", withdrawn" } else { cleared_at.map_or("", |_| ", since cleared") };
        format!("{} at {place}{}{late}{end}", kind.replace('_', " "), district.unwrap_or_default())
    }

    pub(crate) fn message(&self) -> Value {
        let episode = self.episode;
        let kind = match self.occasion {
            Occasion::Raised => "alert.raised",
            Occasion::Reminder(_) => "alert.reminder",
            Occasion::Cleared if episode.withdrawn => "alert.withdrawn",
            Occasion::Cleared => "alert.cleared",
            Occasion::Trial => "alert.test",
        };
        json!({
            "id": self.id(),
            "type": kind,
            "timestamp": self.now.to_string(),
            "data": {
                "episode_id": episode.id,
                "kind": episode.kind,
                "summary": self.summary(),
                "sensor_id": episode.sensor_id,
                "asset_id": self.asset.map(|asset| &asset.asset_id),
                "district": self.district(),
                "lon": self.asset.map(|asset| asset.lon),
                "lat": self.asset.map(|asset| asset.lat),
                "raised_at": episode.raised_at.to_string(),
                "cleared_at": episode.cleared_at.map(|time| time.to_string()),
                "reported_at": episode.reported_at.to_string(),
                "evidence": episode.evidence,
            },
        })
    }

    /// Labels are an alert's identity there, so they hold only what never changes.
    pub(crate) fn for_alertmanager(&self) -> Value {
        let episode = self.episode;
        // Long enough to outlive a restart of the notifier.
        let lapse = if self.occasion == Occasion::Cleared {
            Duration::ZERO
        } else {
            Duration::from_mins(15)
        };
        let mut labels = json!({
            "alertname": episode.kind,
            "episode_id": episode.id,
            "sensor_id": episode.sensor_id,
            "source": "culvert",
        });
        if let Some(district) = &episode.district {
            labels["district"] = district.as_str().into();
        }
        let mut annotations =
            json!({"summary": self.summary(), "raised_at": episode.raised_at.to_string()});
        if let Some(Asset { asset_id, lon, lat, .. }) = self.asset {
            annotations["asset_id"] = asset_id.as_str().into();
            annotations["position"] = format!("{lat:.6},{lon:.6}").into();
        }
        json!([{
            "labels": labels,
            "annotations": annotations,
            "startsAt": episode.raised_at.min(self.now).to_string(),
            "endsAt": (self.now + lapse).to_string(),
        }])
    }
}
