#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use culvert_model::{Episode, Reading, Time, Value, avro};
use culvert_rules::{Rules, Sensor};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A sensor, and the table that the sink would keep of its episodes.
#[derive(Clone, Debug, Default, PartialEq)]
struct Watch {
    sensor: Sensor,
    episodes: BTreeMap<String, Episode>,
}

impl Watch {
    fn see(&mut self, at: i64, metrics: &[(&str, Value)]) -> usize {
        let metrics = metrics.iter().cloned().collect();
        let reading = Reading {
            sensor_id: "MH-1".into(),
            observed_at: Time(at),
            metrics,
            ..Reading::default()
        };
        let revised = Rules::default().judge(&mut self.sensor, &reading, Time(at));
        for episode in &revised {
            let before = self.episodes.insert(episode.id.clone(), episode.clone());
            assert_eq!(episode.revision, before.map_or(1, |before| before.revision + 1));
        }
        revised.len()
    }

    fn flags(&mut self, samples: impl IntoIterator<Item = (i64, bool)>) -> usize {
        samples
            .into_iter()
            .map(|(at, open)| self.see(at, &[("cover_open", Value::Bool(open))]))
            .sum()
    }

    fn intervals(&self) -> Vec<(i64, Option<i64>)> {
        let mut intervals: Vec<_> = self
            .episodes
            .values()
            .map(|it| (it.raised_at.0, it.cleared_at.map(|at| at.0)))
            .collect();
        intervals.sort();
        intervals
    }

    fn stored(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        avro::encode(&self.sensor, None, &mut bytes);
        bytes
    }
}

#[test]
fn tilt_raises_at_15_degrees_and_clears_under_8() {
    let mut watch = Watch::default();
    for (at, tilt) in (0..).zip([1.0, 14.9, 359.0, -15.0, 9.0, 20.0, 8.0, 7.9, 14.0]) {
        watch.see(at, &[("tilt_deg", Value::Double(tilt))]);
    }
    assert_eq!(watch.intervals(), [(3, Some(7))]);
}

#[test]
fn either_sign_raises_and_the_flag_has_many_spellings() {
    let mut watch = Watch::default();
    watch.see(0, &[("cover_open", Value::Bool(false)), ("tilt_deg", Value::Long(40))]);
    watch.see(1, &[("battery_v", Value::Long(3))]);
    watch.see(2, &[("cover_open", "Closed".into())]);
    watch.see(3, &[("Cover_Open", Value::Long(1)), ("tilt_deg", Value::Long(0))]);
    assert_eq!(watch.intervals(), [(0, Some(2)), (3, None)]);
}

#[test]
fn late_data_moves_the_start_and_keeps_the_id() {
    let mut watch = Watch::default();
    watch.flags([(10, true)]);
    let id = watch.episodes.keys().next().unwrap().clone();
    watch.flags([(5, true), (12, false)]);
    assert_eq!((watch.intervals(), watch.episodes[&id].revision), (vec![(5, Some(12))], 3));
}

#[test]
fn a_trip_far_older_than_the_recent_samples_is_one_episode_however_often_it_comes() {
    let mut watch = Watch::default();
    watch.flags((5_000..8_000).map(|at| (at, false)));
    let backfill = (0..5_000).map(|at| (at, (100..103).contains(&at)));
    watch.flags(backfill.clone());
    assert_eq!(watch.intervals(), [(100, Some(103))]);
    assert_eq!(watch.flags(backfill), 0);
}

#[test]
fn a_flapping_sensor_has_bounded_state_and_its_repeats_raise_nothing() {
    let mut watch = Watch::default();
    let flapping = |times: std::ops::Range<i64>| times.map(|at| (1_000_000 + at, at % 2 == 1));
    watch.flags(flapping(0..1_000));
    let size = watch.stored().len();
    watch.flags(flapping(1_000..3_000));
    assert_eq!((watch.episodes.len(), watch.stored().len()), (1_500, size));
    assert_eq!(watch.flags(flapping(0..3_000)), 0);
}

fn shuffled_samples() -> impl Strategy<Value = Vec<(i64, bool)>> {
    let numbered = |flags: Vec<bool>| (0..).zip(flags).collect::<Vec<_>>();
    prop::collection::vec(prop::bool::weighted(0.3), 1..60).prop_map(numbered).prop_shuffle()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_order_gives_the_runs_of_open_readings(samples in shuffled_samples()) {
        let mut watch = Watch::default();
        watch.flags(samples.clone());
        let is_open = |at: i64| samples.contains(&(at, true));
        let end = samples.len() as i64;
        let starts = (0..end).filter(|at| is_open(*at) && !is_open(at - 1));
        let runs: Vec<_> = starts.map(|start| (start, (start..end).find(|at| !is_open(*at)))).collect();
        prop_assert_eq!(watch.intervals(), runs);
    }

    #[test]
    fn a_restart_and_a_repeat_change_nothing(
        samples in prop::collection::vec((0..30i64, any::<bool>()), 1..60),
        stop: prop::sample::Index,
    ) {
        let (mut steady, mut restarted) = (Watch::default(), Watch::default());
        steady.flags(samples.clone());
        restarted.flags(samples[..stop.index(samples.len())].to_vec());
        restarted.sensor = avro::decode(&restarted.stored(), None).unwrap();
        restarted.flags(samples.clone());
        prop_assert_eq!(restarted.flags(samples), 0);
        prop_assert_eq!(restarted, steady);
    }
}
