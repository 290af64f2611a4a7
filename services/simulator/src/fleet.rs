use std::f64::consts::TAU;
use std::time::Duration;

use culvert_model::Time;
use rand::rngs::Xoshiro256PlusPlus as Generator;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

const DISTRICTS: [&str; 4] = ["north", "harbour", "old-town", "west"];
const DAY: f64 = 86_400.0;
const YEAR: f64 = 365.25 * DAY;

/// Every sample is a function of the seed, the cover and the time, so any part can be sent again.
pub struct Fleet {
    seed: u64,
    covers: Vec<Cover>,
    trips: Vec<Trip>,
}

struct Cover {
    topic: String,
    rest_deg: f64,
    dry_weather_mm: f64,
    storm_mm: f64,
    offset_v: f64,
    volts_per_degree: f64,
    life_used: f64,
    /// When its cell will be flat.
    dies_at: Option<Time>,
}

/// A cover that is lifted and put back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trip {
    pub cover: usize,
    pub from: Time,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample<'a> {
    pub topic: &'a str,
    pub payload: String,
}

impl Fleet {
    pub fn new(covers: usize, seed: u64) -> Fleet {
        let mut random = Generator::seed_from_u64(seed);
        let cover = |index| Cover {
            topic: format!(
                "city/manholes/{}/{}/telemetry",
                DISTRICTS[index % DISTRICTS.len()],
                Fleet::id(index)
            ),
            rest_deg: random.random_range(0.2..2.5),
            dry_weather_mm: random.random_range(80.0..320.0),
            storm_mm: random.random_range(150.0..700.0),
            offset_v: 0.015 * random.sample::<f64, _>(StandardNormal),
            volts_per_degree: random.random_range(0.001..0.004),
            life_used: random.random_range(0.05..0.85),
            dies_at: None,
        };
        Fleet { seed, covers: (0..covers).map(cover).collect(), trips: Vec::new() }
    }

    pub fn id(cover: usize) -> String {
        format!("MH-{:04}", cover + 1)
    }

    pub fn covers(&self) -> usize {
        self.covers.len()
    }

    /// The covers as a list for `culvert assets import`: each district a quarter of an imaginary
    /// town, with a manhole about every 50 m of its streets.
    pub fn asset_list(&self) -> impl Iterator<Item = String> {
        let side = (self.covers() as f64 / DISTRICTS.len() as f64).sqrt().ceil() as usize;
        let mut random = Generator::seed_from_u64(self.seed);
        let rows = (0..self.covers()).map(move |index| {
            let (district, place) = (index % DISTRICTS.len(), index / DISTRICTS.len());
            let (east, north) = [(1.0, 1.0), (1.0, -1.0), (-1.0, -1.0), (-1.0, 1.0)][district];
            let mut metres =
                |step: usize| 40.0 + 50.0 * step as f64 + random.random_range(-9.0..9.0);
            let (lon, lat) = (
                10.0 + east * metres(place % side) / 66_000.0,
                53.6 + north * metres(place / side) / 111_000.0,
            );
            format!(
                "{},{},{lon:.6},{lat:.6},{}",
                Fleet::id(index),
                DISTRICTS[district],
                random.random_range(18..40) * 100
            )
        });
        std::iter::once("asset_id,district,lon,lat,depth_mm".to_owned()).chain(rows)
    }

    /// Lifts `count` different covers for three readings each, among `rounds` that begin at `start`.
    pub fn plan_trips(
        &mut self,
        count: usize,
        start: Time,
        interval: Duration,
        rounds: u32,
    ) -> &[Trip] {
        let mut random = Generator::seed_from_u64(!self.seed);
        let covers = rand::seq::index::sample(&mut random, self.covers(), count.min(self.covers()));
        let trip = |cover| {
            let from = start + interval * random.random_range(rounds / 4..=rounds * 2 / 3);
            Trip { cover, from, until: from + interval * 3 }
        };
        self.trips = covers.into_iter().map(trip).collect();
        self.trips.sort_by_key(|trip| trip.cover);
        &self.trips
    }

    /// Has the cells of the first `count` covers fail, to be flat some days after `now`.
    pub fn plan_failing_cells(&mut self, count: usize, now: Time) {
        for (days, cover) in (24..).zip(self.covers.iter_mut().take(count)) {
            cover.dies_at = Some(now + Duration::from_hours(24 * days));
        }
    }

    pub fn sample(&self, index: usize, at: Time) -> Sample<'_> {
        let cover = &self.covers[index];
        let seed =
            self.seed ^ (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ at.0.cast_unsigned();
        let mut random = Generator::seed_from_u64(seed);
        let mut noise = |deviation: f64| deviation * random.sample::<f64, _>(StandardNormal);
        let seconds = at.0 as f64 / 1e6;
        let wave = |period: f64, peak: f64| ((seconds - peak) / period * TAU).cos();

        let trip = self
            .trips
            .binary_search_by_key(&index, |trip| trip.cover)
            .map(|found| self.trips[found]);
        let is_open = trip.is_ok_and(|trip| (trip.from..trip.until).contains(&at));
        let tilt = if is_open { 62.0 + noise(4.0) } else { (cover.rest_deg + noise(0.15)).abs() };
        let temperature =
            11.0 + 9.0 * wave(YEAR, 0.55 * YEAR) + 1.5 * wave(DAY, 0.65 * DAY) + noise(0.1);
        // Sewers peak morning and evening. It rains on everyone when two slow waves meet.
        let rain = (wave(3.7 * DAY, self.seed as f64) + wave(0.83 * DAY, 0.0) - 1.5).max(0.0) * 2.0;
        let water = cover.dry_weather_mm * (1.0 + 0.3 * wave(DAY / 2.0, DAY / 3.0))
            + cover.storm_mm * rain
            + noise(4.0);
        // A lithium thionyl chloride cell: nearly flat, and lower in the cold.
        let battery = 3.6 + cover.offset_v + cover.volts_per_degree * (temperature - 20.0)
            - 0.03 * cover.life_used
            - cover
                .dies_at
                .map_or(0.0, |end| 0.87 * (-end.since(at).as_secs_f64() / (14.0 * DAY)).exp())
            + noise(0.008);

        let payload = format!(
            r#"{{"ts":"{at}","tilt_deg":{tilt:.1},"cover_open":{is_open},"water_mm":{water:.0},"temp_c":{temperature:.1},"battery_v":{battery:.2}}}"#
        );
        Sample { topic: &cover.topic, payload }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time(1_773_100_800_000_000);
    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_seed_fixes_every_sample() {
        let sample = |seed| Fleet::new(5, seed).sample(3, START).payload;
        assert_eq!(sample(7), sample(7));
        assert_ne!(sample(7), sample(8));
    }

    #[test]
    fn values_are_plausible_and_only_planned_covers_open() {
        let mut fleet = Fleet::new(20, 1);
        let trips = fleet.plan_trips(2, START, MINUTE * 600, 900).to_vec();
        let mut open = Vec::new();
        for (cover, round) in (0..20).flat_map(|cover| (0..900).map(move |round| (cover, round))) {
            let sample = fleet.sample(cover, START + MINUTE * 600 * round);
            let json: serde_json::Value = serde_json::from_str(&sample.payload).unwrap();
            let number = |name: &str| json[name].as_f64().unwrap();
            assert!((3.4..3.7).contains(&number("battery_v")), "{json}");
            assert!((-2.0..24.0).contains(&number("temp_c")), "{json}");
            assert!((30.0..1200.0).contains(&number("water_mm")), "{json}");
            assert_eq!(number("tilt_deg") > 15.0, json["cover_open"] == true, "{json}");
            open.extend((json["cover_open"] == true).then_some(cover));
        }
        assert_eq!(open, trips.iter().flat_map(|trip| [trip.cover; 3]).collect::<Vec<_>>());
    }
}
