//! A change as it waits in a batch, with its metrics already as JSON. That takes under half the
//! memory, and is written while the reading is still in the processor's cache.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use culvert_model::{Flags, Position, Reading, Source, Text, Time, TimeSource};
use foldhash::quality::RandomState;

use crate::merge::{Change, Operation, Row};

static NAME_HASHES: LazyLock<RandomState> = LazyLock::new(RandomState::default);

#[derive(Clone)]
pub struct Packed {
    pub(crate) operation: Operation,
    pub(crate) source: Source,
    pub(crate) sensor_id: Text,
    pub(crate) observed_at: Time,
    pub(crate) time_source: TimeSource,
    pub(crate) metrics: Vec<u8>,
    /// Equal where the metrics have the same names.
    pub(crate) names: u64,
    pub(crate) flags: Flags,
    position: Option<Box<Position>>,
    district: Option<Text>,
    profile: Option<Text>,
}

impl From<Change> for Packed {
    fn from(Change { operation, source, reading }: Change) -> Packed {
        let mut names = NAME_HASHES.build_hasher();
        reading.metrics.iter().for_each(|(name, _)| name.hash(&mut names));
        Packed {
            operation,
            source,
            sensor_id: reading.sensor_id,
            observed_at: reading.observed_at,
            time_source: reading.time_source,
            metrics: serde_json::to_vec(&reading.metrics).expect("metrics are JSON's scalars"),
            names: names.finish(),
            flags: reading.flags,
            position: reading.position.map(Box::new),
            district: reading.district,
            profile: reading.profile,
        }
    }
}

/// As the change that would leave this row. It may stand for several messages, so it names no ingress.
impl From<Row<'_>> for Packed {
    fn from(Row { received_at, reading }: Row<'_>) -> Packed {
        let source = Source { ingress: Text::default(), received_at };
        Change { operation: Operation::Replace, source, reading: reading.into_owned() }.into()
    }
}

impl Packed {
    pub(crate) fn key(&self) -> (&str, Time) {
        (&self.sensor_id, self.observed_at)
    }

    pub(crate) fn position(&self) -> Option<Position> {
        self.position.as_deref().copied()
    }

    pub(crate) fn reading(&self) -> Reading {
        Reading {
            sensor_id: self.sensor_id.clone(),
            observed_at: self.observed_at,
            time_source: self.time_source,
            metrics: serde_json::from_slice(&self.metrics).expect("they were written as metrics"),
            flags: self.flags.clone(),
            position: self.position(),
            district: self.district.clone(),
            profile: self.profile.clone(),
        }
    }

    pub(crate) fn change(&self) -> Change {
        Change { operation: self.operation, source: self.source.clone(), reading: self.reading() }
    }

    pub(crate) fn row(&self) -> Row<'static> {
        Row { received_at: self.source.received_at, reading: Cow::Owned(self.reading()) }
    }
}

#[cfg(test)]
mod tests {
    use culvert_model::Value;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        prop_oneof![
            any::<i64>().prop_map(Value::Long),
            any::<f64>().prop_map(Value::Double),
            Just(Value::Double(f64::NAN)),
            any::<bool>().prop_map(Value::Bool),
            any::<String>().prop_map(|text| text.as_str().into()),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn unpacking_gives_the_very_same_values(
            metrics in prop::collection::vec((any::<String>(), values()), 0..8),
        ) {
            let reading = Reading { metrics: metrics.into_iter().collect(), ..Reading::default() };
            let packed = Packed::from(Row { received_at: Time(1), reading: Cow::Borrowed(&reading) });
            // As text, which tells 3 from 3.0 and takes NaN for itself.
            prop_assert_eq!(format!("{:?}", packed.reading()), format!("{reading:?}"));
        }
    }
}
