use culvert_model::{Installation, Reading};

use crate::{City, minutely, reading};

#[test]
fn high_water_is_a_share_of_the_depth_with_a_deadband_and_does_not_flap() {
    let mut city = City::default();
    city.install("A", Some(2_000.0), Installation::default());
    city.report("water_mm", minutely(0, [1_399.0, 1_400.0, 1_351.0, 1_349.0, 1_410.0, 900.0]));
    city.report("water_mm", minutely(70, [1_500.0]));
    assert_eq!(city.intervals("water_high"), [(60, Some(300)), (4_200, None)]);

    let mut no_depth = City::default();
    no_depth.report("water_mm", minutely(0, [9_000.0; 3]));
    assert_eq!(no_depth.published, 0);
}

#[test]
fn the_blind_zone_never_clears_and_raises_only_after_a_near_level() {
    let mut city = City::default();
    city.install(
        "A",
        Some(2_000.0),
        Installation { height_mm: Some(1_600.0), ..Installation::default() },
    );
    let blind = |second| Reading {
        flags: [("distance_mm", "blind_zone: 20".into())].into_iter().collect(),
        ..reading("A", second, &[])
    };
    city.report("distance_mm", [(0, 1_400.0)]);
    city.see(blind(3_600));
    city.see(reading("A", 5_000, &[("distance_mm", 100.0), ("cover_open", 1.0)]));
    assert_eq!(city.intervals("water_high"), []);
    city.report("distance_mm", [(7_200, 400.0)]);
    [10_800, 14_400].into_iter().for_each(|second| city.see(blind(second)));
    assert_eq!(city.intervals("water_high"), [(10_800, None)]);
    city.report("distance_mm", [(18_000, 900.0)]);
    assert_eq!(city.intervals("water_high"), [(10_800, Some(18_000))]);
}

#[test]
fn a_rise_needs_three_points_and_the_rate() {
    let intervals = |step: i64, levels: Vec<f64>| {
        let mut city = City::default();
        city.report("water_mm", (0..).map(|index| index * step).zip(levels));
        city.intervals("water_rising")
    };
    let ramp = |per_step: f64| {
        (0..120).map(|step| 200.0 + per_step * f64::from(step.clamp(30, 60) - 30)).collect()
    };
    assert_eq!(intervals(60, ramp(6.0)), []);
    assert!(
        matches!(intervals(60, ramp(10.0))[..], [(2_400, Some(3_660..=4_500))]),
        "{:?}",
        intervals(60, ramp(10.0))
    );
    assert_eq!(
        intervals(900, vec![200.0, 200.0, 310.0, 420.0, 430.0, 430.0]),
        [(2_700, Some(4_500))]
    );
    assert_eq!(intervals(900, vec![200.0, 280.0, 360.0, 440.0]), []);
    assert_eq!(
        intervals(60, vec![200.0, 201.0, 200.0, 2_000.0, 200.0, 200.0]),
        [],
        "one wild echo"
    );
}
