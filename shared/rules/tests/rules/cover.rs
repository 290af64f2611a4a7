use culvert_model::{Asset, Entry, Installation};

use crate::{City, at, minutely, reading};

const TRIPPED: &str = "cover_tripped";

fn resting(degrees: f64) -> City {
    let mut city = City::default();
    city.report("tilt_deg", minutely(-30, [degrees; 30]));
    city
}

#[test]
fn tilt_from_the_covers_own_rest_raises_at_15_degrees_and_clears_under_8() {
    for rest in [0.0, 25.0, -40.0, 355.0] {
        let mut city = resting(rest);
        city.report(
            "tilt_deg",
            minutely(0, [14.9, -15.0, 9.0, 20.0, 8.0, 7.9, 14.0].map(|tilt| rest + tilt)),
        );
        assert_eq!(
            (city.intervals(TRIPPED), city.episodes.len()),
            (vec![(60, Some(300))], 1),
            "{rest}"
        );
    }
}

#[test]
fn rattle_is_no_episode_and_one_message_from_a_sleeping_device_is() {
    let mut city = resting(1.0);
    city.report("tilt_deg", [(0, 25.0), (2, 30.0), (4, 1.0), (100, 20.0), (109, 2.0)]);
    city.tick(120);
    city.report("tilt_deg", [(200, 25.0)]);
    city.tick(205);
    assert_eq!(city.published, 0);
    city.tick(215);
    assert_eq!(city.intervals(TRIPPED), [(200, None)]);

    for (name, value) in [("tilt_deg", 46.0), ("Cover_Open", 1.0)] {
        let mut unknown = City::default();
        unknown.report(name, [(0, value)]);
        assert_eq!(unknown.intervals(TRIPPED), [(0, None)], "at once");
    }
}

#[test]
fn a_cover_that_rocks_as_it_is_put_back_is_one_episode() {
    let mut city = resting(0.0);
    city.report("tilt_deg", [(0, 60.0), (100, 2.0), (130, 20.0), (135, 1.0), (300, 60.0)]);
    assert_eq!(city.intervals(TRIPPED), [(0, Some(135)), (300, None)]);
}

#[test]
fn each_signal_stands_until_its_own_next_value() {
    let mut city = resting(0.0);
    city.report("cover_open", [(0, 1.0)]);
    city.report("tilt_deg", [(60, 1.3)]);
    assert_eq!(city.intervals(TRIPPED), [(0, None)]);
    city.report("cover_open", [(120, 0.0)]);
    city.see(reading("A", 180, &[("cover_open", 1.0), ("tilt_deg", 70.0)]));
    city.report("tilt_deg", [(240, 1.0)]);
    assert_eq!(city.intervals(TRIPPED), [(0, Some(120)), (180, Some(240))]);
}

#[test]
fn a_first_reading_may_be_an_open_cover_or_a_sideways_sensor() {
    let mut lifted = City::default();
    lifted.report("tilt_deg", minutely(0, [30.0, 31.0, 1.0, 1.0, 2.0]));
    assert_eq!(lifted.intervals(TRIPPED), [(0, Some(120))]);

    let mut sideways = resting(90.0);
    assert_eq!(sideways.intervals(TRIPPED), []);
    sideways.report("tilt_deg", minutely(0, [30.0, 90.0]));
    assert_eq!(sideways.intervals(TRIPPED), [(0, Some(60))]);
}

#[test]
fn a_late_trip_has_its_true_times_and_leaves_the_present_alone() {
    // Four hours late is among the recent samples, and three days late is far behind them.
    for minutes_late in [240, 4_320] {
        let mut city = resting(0.0);
        city.report("tilt_deg", minutely(200, vec![0.5; minutes_late]));
        let backfill = minutely(
            0,
            (0..200).map(|minute| if (100..103).contains(&minute) { 50.0 } else { 0.5 }),
        );
        city.report("tilt_deg", backfill.clone());
        assert_eq!((city.intervals(TRIPPED), city.episodes.len()), (vec![(6_000, Some(6_180))], 1));
        let published = city.published;
        city.report(
            "tilt_deg",
            minutely(200 + minutes_late as i64, [0.5; 500]).into_iter().chain(backfill),
        );
        assert_eq!(city.published, published, "a repeat is known for one");
    }
}

#[test]
fn late_data_moves_the_start_and_keeps_the_id() {
    let mut city = City::default();
    city.report("cover_open", [(10, 1.0)]);
    let id = city.of_kind(TRIPPED)[0].id.clone();
    city.report("cover_open", [(5, 1.0), (12, 0.0)]);
    assert_eq!((city.intervals(TRIPPED), &city.of_kind(TRIPPED)[0].id), (vec![(5, Some(12))], &id));
}

#[test]
fn a_rezero_in_the_past_withdraws_the_alarm_of_a_reseated_cover() {
    let mut city = resting(0.0);
    city.report("tilt_deg", minutely(0, [22.0; 5]));
    assert_eq!(city.intervals(TRIPPED), [(0, None)]);
    city.install("A", None, Installation { rezeroed_at: vec![at(-10)], ..Installation::default() });
    city.report("tilt_deg", minutely(5, [22.0, 70.0]));
    assert_eq!(city.intervals(TRIPPED), [(360, None)]);
}

#[test]
fn a_move_ends_the_old_covers_episode_and_the_new_one_has_its_own() {
    let mut city = City::default();
    city.report("cover_open", [(0, 1.0), (600, 1.0)]);
    city.install(
        "A",
        None,
        Installation { installed_at: Some(at(300)), ..Installation::default() },
    );
    city.report("cover_open", [(900, 1.0)]);
    assert_eq!(city.intervals(TRIPPED), [(0, Some(300)), (600, None)]);
}

#[test]
fn the_narrowest_scope_sets_a_threshold_and_a_change_rewrites_no_past() {
    let settings = "thresholds.tilt_raise_deg = 20\nprofiles.p.tilt_raise_deg = 25\ndistricts.north.tilt_raise_deg = 30\nassets.a.tilt_raise_deg = 35";
    let own = Installation {
        thresholds: [("tilt_raise_deg", 40.0)].into_iter().collect(),
        ..Installation::default()
    };
    for (scopes, threshold) in (0..).zip([20.0, 25.0, 30.0, 35.0, 40.0]) {
        let mut city = City::with(settings);
        if scopes >= 3 {
            city.install(
                "A",
                None,
                if scopes == 4 { own.clone() } else { Installation::default() },
            );
        }
        for (second, tilt) in minutely(0, [0.0, threshold - 0.1, threshold, threshold, 0.0]) {
            let (profile, district) =
                ((scopes >= 1).then(|| "p".into()), (scopes >= 2).then(|| "North".into()));
            city.see(culvert_model::Reading {
                profile,
                district,
                ..reading("A", second, &[("tilt_deg", tilt)])
            });
        }
        city.rules = toml::from_str("thresholds.tilt_raise_deg = 90").unwrap();
        city.report("tilt_deg", [(600, 0.0), (30, 0.0)]);
        assert_eq!(city.intervals(TRIPPED), [(120, Some(240))], "{threshold}");
    }
}

#[test]
fn a_retired_sensor_raises_nothing_and_is_forgotten() {
    let mut city = resting(0.0);
    city.install("A", None, Installation::default());
    city.report("cover_open", [(0, 1.0)]);
    city.register(Entry::Asset(Asset {
        retired_at: Some(at(5)),
        ..city.register.asset("A").unwrap().clone()
    }));
    (1..200).for_each(|step| city.tick(10 * step));
    city.report("cover_open", [(3_000, 0.0), (3_060, 1.0)]);
    assert_eq!((city.intervals(TRIPPED), city.episodes.len()), (vec![(0, Some(10))], 1));
    assert!(city.partitions.iter().all(|partition| partition.get("A").is_none()));
}

#[test]
fn a_flapping_sensor_has_bounded_state_and_its_repeats_raise_nothing() {
    let mut city = City::default();
    let flapping = |count: usize| minutely(0, [0.0, 1.0].into_iter().cycle().take(count));
    city.report("cover_open", flapping(2_000));
    let published = city.published;
    city.report("cover_open", flapping(2_000));
    assert_eq!((city.episodes.len(), city.published), (1_000, published));
    assert!(city.state_bytes() < 16 << 10, "{} bytes", city.state_bytes());
}

#[test]
fn a_clock_that_runs_ahead_hides_no_trip() {
    let mut city = City::default();
    city.see(reading("ahead", 1_500, &[("cover_open", 0.0)]));
    for sensor_id in ["ahead", "other"] {
        city.see(reading(sensor_id, 100, &[("cover_open", 1.0)]));
        city.see(reading(sensor_id, 400, &[("cover_open", 0.0)]));
    }
    assert_eq!(city.intervals("cover_tripped"), [(100, Some(400)); 2]);
}
