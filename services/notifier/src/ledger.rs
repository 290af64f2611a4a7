//! What a channel owes of an episode. Pure.

use std::time::Duration;

use culvert_model::{AlertKind, Episode, Time, avro_record};
use serde::{Deserialize, Serialize};

use crate::notice::Occasion;

/// News this late waits a moment, since the rest of its backlog may say that it is over.
const LATE: Duration = Duration::from_secs(60);
const SETTLE: Duration = Duration::from_secs(1);

/// Alertmanager forgets an alert that is not sent again.
const REFRESH: Duration = Duration::from_secs(60);

/// After this, a trip that is over stops firing though nobody has acknowledged it.
const LONGEST_UNACKNOWLEDGED: Duration = Duration::from_hours(7 * 24);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) episode: Option<Episode>,
    /// When its first revision reached the channel.
    pub(crate) seen_at: Time,
    told_at: Option<Time>,
    reminders: i32,
    /// Its end has been told, or needs no telling.
    is_closed: bool,
}

avro_record!(Entry, "../schemas/entry.v1.avsc");

pub(crate) struct Policy {
    /// It takes a state that must be kept up, as Alertmanager does, and not a message.
    pub(crate) is_stateful: bool,
    pub(crate) tells_clears: bool,
    pub(crate) remind_after: Duration,
    pub(crate) reminders: i32,
    /// What was over before this is history, which a new channel does not page.
    pub(crate) history_until: Time,
}

/// What operators have said of an episode.
pub(crate) struct Standing {
    pub(crate) is_acknowledged: bool,
    /// Shelved, or inside a maintenance window.
    pub(crate) is_muted: bool,
}

impl Entry {
    pub(crate) fn owed(
        &self,
        policy: &Policy,
        standing: impl FnOnce(&Episode) -> Standing,
        now: Time,
    ) -> Option<Occasion> {
        let episode = self.episode.as_ref()?;
        let is_over = episode.is_over();
        let is_old = is_over && self.seen_at + LONGEST_UNACKNOWLEDGED < now;
        let is_history = is_over && episode.reported_at < policy.history_until;
        if is_history
            || (is_old && (self.is_closed || !policy.is_stateful) && self.told_at.is_some())
        {
            return None;
        }
        let Standing { is_acknowledged, is_muted } = standing(episode);
        let is_wanted = !(episode.withdrawn || is_acknowledged || is_muted);
        let is_trip = episode.kind == AlertKind::CoverTripped.as_str();
        let Some(told_at) = self.told_at else {
            let is_settling = !is_over
                && episode.reported_at.since(episode.raised_at) > LATE
                && now < self.seen_at + SETTLE;
            return (is_wanted && !is_settling).then_some(Occasion::Raised);
        };
        if policy.is_stateful {
            // Alertmanager tells nobody of an alert that is resolved at once, so a trip fires until it is seen to.
            let is_firing =
                !(episode.withdrawn || is_muted) && (!is_over || (is_trip && is_wanted && !is_old));
            return match is_firing {
                true => (self.is_closed || told_at + REFRESH <= now).then_some(Occasion::Raised),
                false => (!self.is_closed && (!is_wanted || told_at + REFRESH <= now))
                    .then_some(Occasion::Cleared),
            };
        }
        if is_over && policy.tells_clears && !self.is_closed {
            return Some(Occasion::Cleared);
        }
        let is_due = self.reminders < policy.reminders && told_at + policy.remind_after <= now;
        (is_trip && is_wanted && is_due).then_some(Occasion::Reminder(self.reminders + 1))
    }

    pub(crate) fn note_told(&mut self, occasion: Occasion, policy: &Policy, now: Time) {
        let is_over = self.episode.as_ref().is_some_and(|episode| episode.cleared_at.is_some());
        match occasion {
            Occasion::Cleared => self.is_closed = true,
            Occasion::Reminder(count) => (self.told_at, self.reminders) = (Some(now), count),
            Occasion::Raised | Occasion::Trial => {
                (self.told_at, self.is_closed) = (Some(now), is_over && !policy.is_stateful)
            }
        }
    }

    /// Takes a newer revision. One that reopens the episode makes its next end news again.
    pub(crate) fn revise(&mut self, episode: Episode, now: Time) {
        if self.episode.is_none() {
            self.seen_at = now;
        }
        self.is_closed &= episode.is_over();
        self.episode = Some(episode);
    }

    /// Once Kafka has dropped its last revision, nothing can bring it again.
    pub(crate) fn has_expired(&self, retention: Duration, now: Time) -> bool {
        let ended_at = self
            .episode
            .as_ref()
            .and_then(|episode| episode.cleared_at.or(episode.withdrawn.then_some(self.seen_at)));
        ended_at.is_some_and(|ended_at| {
            ended_at.max(self.seen_at) + 2 * retention + LONGEST_UNACKNOWLEDGED < now
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time(1_773_108_000_000_000);

    /// What is told, by the minute, of a trip that clears at minute 3 and is acknowledged at `seen`.
    fn told(policy: &Policy, seen: u32) -> Vec<(u32, Occasion)> {
        let (mut entry, mut told) = (Entry::default(), Vec::new());
        for minute in 0..100 {
            let now = START + Duration::from_mins(minute.into());
            let cleared_at = (minute >= 3).then_some(START + Duration::from_mins(3));
            let episode = Episode {
                id: "id".into(),
                revision: 1,
                kind: AlertKind::CoverTripped.as_str().into(),
                sensor_id: "A".into(),
                district: None,
                raised_at: START,
                cleared_at,
                reported_at: START,
                evidence: Default::default(),
                withdrawn: false,
            };
            entry.revise(episode, now);
            while let Some(occasion) = entry.owed(
                policy,
                |_| Standing { is_acknowledged: minute >= seen, is_muted: false },
                now,
            ) {
                entry.note_told(occasion, policy, now);
                told.push((minute, occasion));
            }
        }
        told
    }

    #[test]
    fn a_trip_that_is_over_is_still_pressed_until_somebody_has_seen_it() {
        use Occasion::{Cleared, Raised, Reminder};
        let webhook = Policy {
            is_stateful: false,
            tells_clears: false,
            remind_after: Duration::from_mins(15),
            reminders: 2,
            history_until: Time(0),
        };
        assert_eq!(told(&webhook, 99), [(0, Raised), (15, Reminder(1)), (30, Reminder(2))]);
        assert_eq!(told(&webhook, 20), [(0, Raised), (15, Reminder(1))]);
        assert_eq!(told(&Policy { tells_clears: true, ..webhook }, 5), [(0, Raised), (3, Cleared)]);

        let firing = (0..6).map(|minute| (minute, Raised));
        assert_eq!(
            told(&Policy { is_stateful: true, ..webhook }, 6),
            Vec::from_iter(firing.chain([(6, Cleared)]))
        );
    }
}
