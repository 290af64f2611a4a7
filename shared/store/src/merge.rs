//! What becomes of a row when messages share its key. Pure.

use std::borrow::Cow;

use culvert_model::{Body, Event, Named, Reading, Replace, Retract, Source, Time};

/// What one record of the readings topic asks of `culvert.observations`.
#[derive(Clone, Debug)]
pub struct Change {
    pub operation: Operation,
    pub source: Source,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Merge,
    Replace,
    Retract,
}

impl Change {
    /// `None` for an event that makes no row.
    pub fn of(Event { source, body }: Event) -> Option<Change> {
        let (operation, reading) = match body {
            Body::Reading(reading) => (Operation::Merge, reading),
            Body::Replace(Replace { reading }) => (Operation::Replace, reading),
            Body::Retract(Retract { sensor_id, observed_at }) => {
                (Operation::Retract, Reading { sensor_id, observed_at, ..Reading::default() })
            }
            Body::Presence(_) | Body::Tick(_) => return None,
        };
        Some(Change { operation, source, reading })
    }

    pub(crate) fn key(&self) -> (&str, Time) {
        (&self.reading.sensor_id, self.reading.observed_at)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row<'a> {
    /// Of the newest message that changed the row.
    pub(crate) received_at: Time,
    pub(crate) reading: Cow<'a, Reading>,
}

impl Row<'_> {
    /// Whether the table would hold the same for both. It has no district or profile.
    pub(crate) fn is_stored_as(&self, other: &Row<'_>) -> bool {
        let (a, b) = (&*self.reading, &*other.reading);
        (self.received_at, a.time_source, a.position)
            == (other.received_at, b.time_source, b.position)
            && (&a.metrics, &a.flags) == (&b.metrics, &b.flags)
    }
}

/// Applies one key's changes in log order, and counts those that overruled a value.
pub(crate) fn apply<'a>(
    mut row: Option<Row<'a>>,
    changes: impl IntoIterator<Item = &'a Change>,
    conflicts: &mut usize,
) -> Option<Row<'a>> {
    for Change { operation, source, reading } in changes {
        let received_at = source.received_at;
        match (operation, &mut row) {
            (Operation::Retract, _) => row = None,
            (Operation::Merge, Some(row)) => {
                *conflicts += usize::from(merge(row, reading, received_at))
            }
            _ => row = Some(Row { received_at, reading: Cow::Borrowed(reading) }),
        }
    }
    row
}

/// A newer message overwrites values, an older one only fills gaps. Returns whether one was overruled.
fn merge(row: &mut Row<'_>, other: &Reading, received_at: Time) -> bool {
    let is_newer = received_at > row.received_at;
    let metrics = news(&row.reading.metrics, &other.metrics, is_newer);
    let flags = news(&row.reading.flags, &other.flags, is_newer);
    let held = row.reading.position;
    let position = other
        .position
        .filter(|new| held.is_none_or(|old| is_newer && (old.lon, old.lat) != (new.lon, new.lat)));
    if metrics.is_empty() && flags.is_empty() && position.is_none() {
        return false;
    }
    let overrules = metrics.iter().any(|(name, _)| row.reading.metrics.get(name).is_some())
        || position.and(held).is_some();
    let reading = row.reading.to_mut();
    reading.metrics.extend(metrics);
    reading.flags.extend(flags);
    reading.position = position.or(held);
    reading.district = other.district.clone().or(reading.district.take());
    row.received_at = row.received_at.max(received_at);
    overrules
}

fn news<V: Clone + PartialEq>(held: &Named<V>, offered: &Named<V>, is_newer: bool) -> Named<V> {
    offered
        .iter()
        .filter(|(name, value)| held.get(name).is_none_or(|old| is_newer && old != *value))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use culvert_model::{Metrics, Value};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn messages(contents: Vec<Vec<(&str, i64)>>) -> Vec<Change> {
        let change = |(stamp, metrics): (i64, Vec<(&str, i64)>)| Change {
            operation: Operation::Merge,
            source: Source { ingress: "test".into(), received_at: Time(stamp) },
            reading: Reading {
                metrics: metrics
                    .into_iter()
                    .map(|(name, value)| (name, Value::Long(value)))
                    .collect(),
                ..Reading::default()
            },
        };
        (1..).zip(contents).map(change).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_last_value_wins_and_any_replay_changes_nothing(
            contents in prop::collection::vec(
                prop::collection::vec((prop::sample::select(vec!["a", "b", "c"]), 0..3i64), 1..3), 1..8),
            replayed in prop::collection::vec(any::<prop::sample::Index>(), 0..12),
        ) {
            let log = messages(contents);
            let first = apply(None, &log, &mut 0).unwrap();
            let last_values: Metrics = log.iter().flat_map(|it| it.reading.metrics.clone()).collect();
            prop_assert_eq!(&first.reading.metrics, &last_values);

            let (again, mut conflicts): (Vec<_>, _) = (replayed.iter().map(|at| at.get(&log)).collect(), 0);
            prop_assert_eq!(apply(Some(first.clone()), again, &mut conflicts), Some(first));
            prop_assert_eq!(conflicts, 0);
        }
    }
}
