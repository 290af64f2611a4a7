use std::collections::BTreeSet;

use culvert_model::{Body, Event, Position, Reading, Tick};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::{City, reading};

const SETTINGS: &str = "tick = '1h'\nthresholds = { water_high_mm = 1000, interval_s = 600 }";

/// Values that hold for a while, as real ones do.
fn moods<T: Clone + std::fmt::Debug + 'static>(
    values: Vec<T>,
    length: usize,
) -> impl Strategy<Value = Vec<T>> {
    prop::collection::vec((select(values), 1..25usize), length).prop_map(move |moods| {
        moods.into_iter().flat_map(|(value, count)| vec![value; count]).take(length).collect()
    })
}

/// One sensor's readings, of everything that a rule knows.
fn series(
    sensor_id: &'static str,
    length: usize,
    gaps: Vec<i64>,
) -> impl Strategy<Value = Vec<Reading>> {
    let cover =
        (moods(vec![0.0, 0.0, 1.0], length), moods(vec![0.5, 1.0, 10.0, 25.0, 70.0], length));
    let rest = (
        moods(vec![-60.0, 0.0, 0.0, 40.0], length),
        moods(vec![3.6, 3.6, 3.5, 3.1], length),
        moods(vec![-90.0, -130.0], length),
        moods(vec![53.0, 53.0, 53.1], length),
    );
    (cover, rest, moods(gaps, length), prop::collection::vec(0..8u8, length)).prop_map(
        move |((flags, tilts), (flows, volts, rssis, lats), gaps, present)| {
            let (mut second, mut water) = (0, 900.0_f64);
            let each = (0..length).map(|index| {
                (second, water) =
                    (second + gaps[index], (water + flows[index]).clamp(0.0, 2_000.0));
                let optional =
                    [("cover_open", flags[index]), ("tilt_deg", tilts[index]), ("water_mm", water)];
                let mut metrics: Vec<_> = (0..)
                    .zip(optional)
                    .filter(|(bit, _)| present[index] != *bit)
                    .map(|(_, metric)| metric)
                    .collect();
                metrics.extend([
                    ("battery_v", volts[index]),
                    ("rssi_dbm", rssis[index]),
                    ("temp_c", 9.0),
                ]);
                Reading {
                    position: Some(Position { lon: 10.0, lat: lats[index], projected: None }),
                    ..reading(sensor_id, second, &metrics)
                }
            });
            each.collect()
        },
    )
}

/// Six sensors of one source, with a tick each hour.
fn log() -> impl Strategy<Value = Vec<Event>> {
    ["A", "B", "C", "D", "E", "F"].map(|id| series(id, 520, vec![3, 60, 60, 600, 30_000])).prop_map(
        |sensors| {
            let (mut readings, mut city, mut log) = (sensors.concat(), City::default(), Vec::new());
            readings.sort_by_key(|reading| reading.observed_at);
            for reading in readings {
                let now = crate::second(reading.observed_at);
                for hour in city.now / 3_600..now / 3_600 {
                    city.now = 3_600 * (hour + 1);
                    log.push(city.event(Body::Tick(Tick { raw_partition: 0, raw_partitions: 1 })));
                }
                city.now = now;
                log.push(city.event(Body::Reading(reading)));
            }
            log
        },
    )
}

fn fed(events: &[Event]) -> City {
    let mut city = City::with(SETTINGS);
    events.iter().for_each(|event| city.feed(event));
    city
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn restarts_and_repeats_give_the_same_episodes_and_ids(log in log(), stops in prop::collection::vec((any::<Index>(), 0..1_500usize), 12)) {
        let (steady, mut disturbed) = (fed(&log), City::with(SETTINGS));
        for (index, event) in log.iter().enumerate() {
            for (_, repeated) in stops.iter().filter(|(stop, _)| stop.index(log.len()) == index) {
                disturbed.restart();
                log[index.saturating_sub(*repeated)..index].iter().for_each(|event| disturbed.feed(event));
            }
            disturbed.feed(event);
        }
        log.iter().for_each(|event| disturbed.feed(event));
        let differing = disturbed.episodes.values().find(|episode| steady.episodes.get(&episode.id) != Some(episode));
        prop_assert_eq!((differing, disturbed.episodes.len()), (None, steady.episodes.len()));
        let kinds: BTreeSet<_> = steady.episodes.values().map(|episode| &episode.kind).collect();
        prop_assert!(kinds.len() >= 8, "only {kinds:?} were tried");
    }

    #[test]
    fn six_hours_in_any_order_give_the_same_cover_and_water_intervals(
        readings in series("A", 900, vec![3, 60, 60, 60]),
        order in Just(Vec::from_iter(540..900)).prop_shuffle(),
    ) {
        let run = |order: Vec<usize>| {
            let mut city = City::with(SETTINGS);
            order.into_iter().for_each(|index| city.see(readings[index].clone()));
            city.tick(100_000);
            ["cover_tripped", "water_high", "water_rising"].map(|kind| city.intervals(kind))
        };
        prop_assert_eq!(run((0..540).chain(order).collect()), run((0..900).collect()));
    }
}

#[test]
fn a_quiet_sensors_state_stays_under_4_kib() {
    let mut city = City::default();
    for step in 0..100 * 96_i64 {
        let wobble = (step * 7_919 % 13) as f64;
        let metrics = [
            ("tilt_deg", wobble / 10.0),
            ("cover_open", 0.0),
            ("water_mm", 300.0 + wobble),
            ("battery_v", 3.6),
            ("temp_c", wobble),
            ("rssi_dbm", -90.0),
        ];
        // A network's times are off the beat by seconds, to the microsecond.
        let mut reading = reading("A", 900 * step, &metrics);
        reading.observed_at.0 += step * step * 104_729 % 3_000_000;
        city.see(reading);
    }
    assert!(city.published == 0 && city.state_bytes() < 4_096, "{} bytes", city.state_bytes());
}
