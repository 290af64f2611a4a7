use std::f64::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::{City, reading, second};

const DAY: i64 = 86_400;

struct Outcome {
    falsely_alarmed: usize,
    missed: usize,
    warning_days: f64,
    /// Between the estimate of days left and the truth, a few days after the alarm.
    error_days: f64,
}

/// 380 lithium thionyl chloride cells through their whole lives. `knee` is the share of its life
/// over which a cell's last fall grows by a factor of e.
fn simulate(seed: u64, knee: f64) -> Outcome {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut noise = move |deviation: f64| {
        (deviation * random.sample::<f64, _>(StandardNormal), random.random::<f64>())
    };
    let snap = 5.0 + 40.0 * noise(0.0).1;
    let weather: Vec<_> = (0..2_300)
        .map(|day| {
            let of_year = f64::from(day % 365);
            11.0 - 9.0 * ((of_year - 20.0) / 365.0 * TAU).cos() + noise(3.0).0
                - if (snap..snap + 10.0).contains(&of_year) { 10.0 } else { 0.0 }
        })
        .collect();
    let (mut falsely_alarmed, mut warnings, mut errors) = (0, Vec::new(), Vec::new());
    for _ in 0..380 {
        let (mut city, offset) = (City::default(), noise(15.0).0);
        let (life, per_degree, first) = (
            365.0 * (3.0 + 2.0 * noise(0.0).1),
            1.0 + 3.0 * noise(0.0).1,
            (365.0 * noise(0.0).1) as usize,
        );
        for day in 0..life as usize {
            let (used, temp_c) = (day as f64 / life, weather[first + day]);
            let (jitter, chance) = noise(8.0);
            let sag = if chance < 0.02 { 200.0 } else { 0.0 };
            let mv = 3_600.0 + offset + per_degree * (temp_c - 20.0)
                - 30.0 * used
                - 870.0 * ((used - 1.0) / knee).exp()
                + jitter
                - sag;
            city.see(reading(
                "A",
                day as i64 * DAY,
                &[("battery_v", (mv / 10.0).round() / 100.0), ("temp_c", temp_c)],
            ));
            if let Some(episode) =
                city.of_kind("battery_decay").last().filter(|it| it.revision == 3)
            {
                errors.push(
                    (episode.evidence.get("days_left").unwrap().as_f64().unwrap()
                        - (life - day as f64))
                        .abs(),
                );
            }
        }
        let days = |kind| {
            Vec::from_iter(city.of_kind(kind).iter().map(|it| (second(it.raised_at) / DAY) as f64))
        };
        falsely_alarmed += usize::from(
            [days("battery_decay"), days("battery_low")]
                .concat()
                .iter()
                .any(|day| *day < 0.9 * life),
        );
        warnings.extend(
            days("battery_decay").iter().find(|day| **day >= 0.9 * life).map(|day| life - day),
        );
    }
    let median = |values: &mut Vec<f64>| *values.select_nth_unstable_by(190, f64::total_cmp).1;
    Outcome {
        falsely_alarmed,
        missed: 380 - warnings.len(),
        warning_days: median(&mut warnings),
        error_days: median(&mut errors),
    }
}

/// `BATTERY_SEED=n` tries another fleet.
#[test]
fn simulated_cells_are_warned_of_in_time_and_seldom_falsely() {
    let seed = std::env::var("BATTERY_SEED").map_or(2_027, |seed| seed.parse().unwrap());
    for (knee, needed_days) in [(0.01, 30.0), (0.003, 7.0)] {
        let Outcome { falsely_alarmed, missed, warning_days, error_days } = simulate(seed, knee);
        println!(
            "knee {knee}: {falsely_alarmed} false, {missed} missed, warned {warning_days:.1} days ahead, estimate off by {error_days:.1}"
        );
        assert!(
            falsely_alarmed <= 3
                && missed == 0
                && warning_days >= needed_days
                && error_days < warning_days / 2.0
        );
    }
}

fn daily(name: &str, values: impl IntoIterator<Item = f64>) -> City {
    let mut city = City::default();
    for (day, value) in (0..).zip(values) {
        city.see(reading("A", day * DAY, &[(name, value), ("temp_c", 10.0)]));
    }
    city
}

fn days(city: &City, kind: &str) -> Vec<(i64, Option<i64>)> {
    city.intervals(kind)
        .into_iter()
        .map(|(from, until)| (from / DAY, until.map(|until| until / DAY)))
        .collect()
}

#[test]
fn the_floor_is_not_tripped_by_a_transmit_sag() {
    assert_eq!(
        days(
            &daily("battery_v", [3.5, 3.1, 3.5, 3.1, 3.1, 3.1, 3.3, 3.6, 3.6, 3.6]),
            "battery_low"
        ),
        [(5, Some(9))]
    );
    assert_eq!(days(&daily("battery_v", [3.5, 0.0, 2.8]), "battery_low"), [(2, None)]);
    assert_eq!(
        days(&daily("battery_low", [0.0, 1.0, 0.0, 0.0, 0.0]), "battery_low"),
        [(1, Some(4))]
    );
}

#[test]
fn a_replacement_clears_and_resets_the_baseline() {
    let failing = (0..120).map(|day| 3.6 - 0.6 * (f64::from(day - 120) / 8.0).exp());
    // The new cell is of another make, and rests lower than the old one did.
    let city = daily("battery_v", failing.chain([3.54; 100]));
    assert!(
        matches!(days(&city, "battery_decay")[..], [(100..=105, Some(122))]),
        "{:?}",
        days(&city, "battery_decay")
    );
}

#[test]
fn percent_gives_days_left_and_has_a_floor() {
    let mut city = daily("battery_pct", (0..95).map(|day| f64::from(100 - day)));
    assert_eq!(
        (days(&city, "battery_decay"), days(&city, "battery_low")),
        (vec![(57, None)], vec![(90, None)])
    );
    assert_eq!(
        city.of_kind("battery_decay")[0].evidence.get("days_left").unwrap().as_f64(),
        Some(8.0)
    );
    (95..99).for_each(|day| city.see(reading("A", day * DAY, &[("battery_pct", 100.0)])));
    assert_eq!(
        (days(&city, "battery_decay"), days(&city, "battery_low")),
        (vec![(57, Some(97))], vec![(90, Some(97))])
    );
}
