use std::ops::Range;

use culvert_model::{Body, Presence, Reading, Value};
use culvert_rules::districts::Judge;

use crate::{City, at, reading, second};

impl City {
    /// 380 covers in the north and 20 in the south report in turn each minute, through two gateways.
    pub(crate) fn live(&mut self, seconds: Range<i64>, is_heard: impl Fn(i64) -> bool) {
        for now in seconds.step_by(10) {
            self.tick(now);
            for cover in (0..400).filter(|cover| cover % 6 == now / 10 % 6 && is_heard(*cover)) {
                let mut reading = reading(&format!("MH-{cover}"), now, &[("temp_c", 9.0)]);
                reading
                    .metrics
                    .insert("gateway_id", Value::from(if cover < 40 { "hill" } else { "tower" }));
                self.see(Reading {
                    district: Some(if cover < 380 { "north" } else { "south" }.into()),
                    ..reading
                });
            }
        }
    }

    fn subjects(&self, kind: &str) -> Vec<(&str, bool)> {
        self.of_kind(kind)
            .iter()
            .map(|it| (it.sensor_id.as_str(), it.cleared_at.is_some()))
            .collect()
    }

    fn will(&mut self, cover: i64) {
        let presence = Presence {
            sensor_id: format!("MH-{cover}").into(),
            observed_at: at(self.now),
            online: false,
            district: None,
        };
        let event = self.event(Body::Presence(presence));
        self.feed(&event);
    }
}

fn running() -> City {
    let mut city = City::default();
    city.live(0..600, |_| true);
    city
}

#[test]
fn one_sensor_is_silent_after_three_of_its_intervals_and_the_grace() {
    let mut city = running();
    city.live(600..1_800, |cover| cover != 6);
    city.live(1_800..1_900, |_| true);
    assert_eq!(
        (city.intervals("sensor_silent"), city.episodes.len()),
        (vec![(540 + 3 * 60 + 300, Some(1_800))], 1)
    );
}

#[test]
fn a_quiet_district_is_one_alarm_and_then_only_its_stragglers_are() {
    let mut city = running();
    city.live(600..4_000, |cover| cover >= 380);
    assert_eq!(
        (city.subjects("district_silent"), city.episodes.len()),
        (vec![("north", false)], 1)
    );
    city.live(4_000..4_200, |cover| cover != 7 && cover != 8);
    assert_eq!((city.subjects("district_silent"), city.episodes.len()), (vec![("north", true)], 1));
    city.live(4_200..5_000, |cover| cover != 7);
    assert_eq!(city.subjects("sensor_silent"), [("MH-7", false)]);
}

#[test]
fn a_quiet_gateway_is_one_alarm() {
    let mut city = running();
    city.live(600..2_000, |cover| cover >= 40);
    assert_eq!(
        (city.subjects("district_silent"), city.episodes.len()),
        (vec![("gateway hill", false)], 1)
    );
}

#[test]
fn last_wills_wait_for_a_reconnect_and_for_each_other() {
    let mut city = running();
    [1, 2].into_iter().for_each(|cover| city.will(cover));
    city.live(600..750, |cover| cover != 1);
    assert_eq!(
        (city.intervals("sensor_silent"), city.subjects("sensor_silent")),
        (vec![(710, None)], vec![("MH-1", false)])
    );
    (380..400).for_each(|cover| city.will(cover));
    city.live(750..900, |cover| cover < 380 && cover != 1);
    assert_eq!(
        (city.subjects("district_silent"), city.episodes.len()),
        (vec![("south", false)], 2)
    );
}

#[test]
fn our_own_outage_is_blindness_and_never_silence() {
    let mut city = running();
    let look = |city: &mut City, now| {
        let episodes = &mut Vec::new();
        Judge { cases: &mut city.cases, episodes }.check_sight(&city.rules, at(now), |_| false);
        city.store(episodes);
    };
    look(&mut city, 700);
    assert_eq!(city.published, 0);
    [720, 5_000].into_iter().for_each(|now| look(&mut city, now));
    city.live(15_000..16_000, |_| true);
    look(&mut city, 16_000);
    assert_eq!(
        (city.intervals("pipeline_blind"), city.episodes.len()),
        (vec![(590, Some(16_000))], 1)
    );
}

#[test]
fn a_slow_sensor_and_a_wrong_clock_make_nobody_silent() {
    let mut city = running();
    city.see(reading("ahead", 1_000_000, &[("temp_c", 1.0)]));
    for hour in 0..5 {
        city.see(reading("hourly", second(at(city.now)), &[("temp_c", 1.0)]));
        city.live(600 + 3_600 * hour..600 + 3_600 * (hour + 1), |_| true);
    }
    assert_eq!(city.published, 0);
}

#[test]
fn a_replica_that_has_been_scaled_away_is_no_blindness() {
    let mut city = running();
    let episodes = &mut Vec::new();
    Judge { cases: &mut city.cases, episodes }.check_sight(&city.rules, at(5_000), |_| true);
    Judge { cases: &mut city.cases, episodes }.check_sight(&city.rules, at(6_000), |_| false);
    assert_eq!(episodes.len(), 0);
}
