//! Four hours from 380 covers, with values that SQL can check without the pipeline's code.

use std::ops::Range;
use std::time::Duration;

use super::Site;

/// 2026-03-10T02:00:00Z
const START: usize = 1_773_108_000;

const COVERS: usize = 380;

pub(crate) struct Backfill;

impl Backfill {
    pub(crate) const MINUTES: Range<usize> = 0..240;
    pub(crate) const READINGS: usize = COVERS * Backfill::MINUTES.end;

    /// Cover 7 is lifted from 03:40 to 03:43, 120 for most of the night, and 333 is never put back.
    pub(crate) fn messages(minutes: Range<usize>) -> impl Iterator<Item = (String, String)> {
        minutes.flat_map(|minute| (0..COVERS).map(move |cover| (minute, cover))).map(|(minute, cover)| {
            let is_open = matches!((cover, minute), (7, 100..103) | (333, 100..));
            let tilt = if cover == 120 && (10..230).contains(&minute) { 40.5 } else { 0.5 };
            let (ts, water) = (START + 60 * minute, 1000 * cover + minute);
            (
                format!("city/manholes/north/MH-{cover}/telemetry"),
                format!(r#"{{"ts":{ts},"water_mm":{water},"tilt_deg":{tilt},"cover_open":{is_open},"battery_v":3.61}}"#),
            )
        })
    }

    /// Publishes over several seconds, while `meanwhile` does its harm.
    pub(crate) fn publish_during(site: &Site, meanwhile: impl FnOnce()) {
        let publishing = Backfill::publish_slowly(site, Backfill::MINUTES);
        meanwhile();
        publishing.join().unwrap();
    }

    pub(crate) fn publish_slowly(
        site: &Site,
        minutes: Range<usize>,
    ) -> std::thread::JoinHandle<()> {
        Backfill::publish_paced(site, minutes, Duration::from_millis(25))
    }

    /// With a pause after each minute's messages.
    pub(crate) fn publish_paced(
        site: &Site,
        minutes: Range<usize>,
        pause: Duration,
    ) -> std::thread::JoinHandle<()> {
        let broker = site.broker();
        std::thread::spawn(move || {
            culvert_runtime::process::runtime().unwrap().block_on(async {
                let mut publisher = culvert_simulator::connect(&broker).await.unwrap();
                for minute in minutes {
                    for (topic, payload) in Backfill::messages(minute..minute + 1) {
                        publisher.publish(&topic, payload).await.unwrap();
                    }
                    publisher.idle(pause).await.unwrap();
                }
                publisher.close().await.unwrap();
            });
        })
    }

    /// Every reading once with its own values, the newest as latest, and each trip one episode.
    #[track_caller]
    pub(crate) fn expect_whole(site: &Site) {
        site.expect_readings(Backfill::READINGS);
        site.await_drained(Backfill::READINGS);
        let right = format!(
            "SELECT count(*), count(DISTINCT (sensor_id, observed_at)) FROM culvert.observations
             WHERE (metrics->>'water_mm')::int = 1000 * substr(sensor_id, 4)::int + (extract(epoch FROM observed_at) - {START}) / 60
               AND metrics->'battery_v' = '3.61' AND metrics ?& '{{tilt_deg,cover_open}}'"
        );
        assert_eq!(site.sql(&right), "91200|91200");
        let latest = "SELECT count(*) FROM culvert.latest
                      WHERE observed_at = '2026-03-10 05:59Z' AND (metrics->>'water_mm')::int % 1000 = 239";
        assert_eq!(site.sql(latest), "380");
        let episodes = "SELECT kind, sensor_id, raised_at::time, cleared_at::time FROM culvert.alerts ORDER BY 2";
        assert_eq!(
            site.sql(episodes),
            "cover_tripped|MH-120|02:10:00|05:50:00\ncover_tripped|MH-333|03:40:00|\ncover_tripped|MH-7|03:40:00|03:43:00"
        );
        assert_eq!(site.sql("SELECT count(*) FROM culvert.rejects"), "0");
    }
}
