use std::sync::Mutex;
use std::time::Duration;

use serde_json::Value;

use crate::notifier::webhook;
use crate::support::{Crew, Setup, Site, eventually};

const OPEN_ALARMS: &str = "SELECT kind, sensor_id FROM culvert.alerts WHERE cleared_at IS NULL AND kind <> 'pipeline_blind' ORDER BY 1, 2";

#[test]
fn silence_is_a_sensors_or_a_districts_and_never_our_own_outage() {
    let (mut site, crew, monitor) = (Site::new(), Crew::new(), Crew::new());
    site.set("ALERTS__TICK", "500ms");
    site.configure(&format!(
        "alerts.thresholds = {{ interval_s = 3, silence_grace_s = 0 }}\nnotifier.dead_man_url = {:?}\n{}",
        monitor.url,
        webhook("crew", &crew)
    ));
    let _rest = site.run("mqtt-ingress alerts postgis-sink notifier");
    let normaliser = site.run("normaliser");
    let topics = ["north", "south"].into_iter().flat_map(|district| {
        (0..20).map(move |cover| format!("city/manholes/{district}/{district}-{cover}/telemetry"))
    });
    let speaking = Mutex::new(topics.collect::<Vec<_>>());
    let hush = |part: &str| speaking.lock().unwrap().retain(|topic| !topic.contains(part));
    // Covers report for as long as the test waits.
    let until = |what: &str, holds: &dyn Fn() -> bool| {
        eventually(what, || {
            site.publish(speaking.lock().unwrap().iter().map(|topic| (topic, r#"{"temp_c":9}"#)));
            holds()
        })
    };
    let is_told = |notice: &str| crew.notices().iter().any(|it| it.starts_with(notice));
    until("a ping", &|| !monitor.requests().is_empty());

    normaliser.terminate();
    until("pipeline_blind", &|| is_told("alert.raised pipeline_blind"));
    std::thread::sleep(Duration::from_secs(1));
    let (pings, blind_since) = (monitor.requests().len(), std::time::Instant::now());
    until("longer than any cover may be quiet", &|| blind_since.elapsed().as_secs() > 7);
    assert_eq!(monitor.requests().len(), pings);
    let _normaliser = site.start("normaliser");
    until("pings to resume", &|| monitor.requests().len() > pings);
    assert_eq!(site.sql("SELECT DISTINCT kind FROM culvert.alerts"), "pipeline_blind");

    hush("/south/");
    hush("/north-7/");
    let silent = "district_silent|south\nsensor_silent|north-7";
    until(silent, &|| site.sql(OPEN_ALARMS) == silent);
    until("the crew to hear", &|| {
        is_told("alert.raised district_silent south")
            && is_told("alert.raised sensor_silent north-7")
    });
    assert_eq!(site.sql("SELECT count(*) FROM culvert.alerts WHERE kind LIKE '%silent'"), "2");
}

#[test]
fn a_late_trip_is_listed_until_acknowledged_and_a_backtest_writes_nothing() {
    let site =
        Site::with(Setup { config: "alerts.thresholds.water_high_mm = 900", ..Setup::DEFAULT });
    let _culvert = site.run("all");
    let reading = |minute: u32| {
        let (tilt, water) = (if (100..103).contains(&minute) { 50 } else { 1 }, 300 + minute);
        format!(r#"{{"ts":{},"tilt_deg":{tilt},"water_mm":{water}}}"#, 1_773_108_000 + 60 * minute)
    };
    site.report("MH-1", (0..30).chain(240..250).chain(30..240).map(reading));
    site.await_drained(250);
    let found = |command: &str| -> Vec<String> {
        let summary = |line| {
            let alarm: Value = serde_json::from_str(line).unwrap();
            let time = |name: &str| alarm[name].as_str().map_or("", |it| &it[11..16]).to_owned();
            format!(
                "{} {}-{}",
                alarm["kind"].as_str().unwrap(),
                time("raised_at"),
                time("cleared_at")
            )
        };
        site.command(&format!("alerts {command} --json")).lines().map(summary).collect()
    };
    let trip = ["cover_tripped 03:40-03:43"];
    assert_eq!(found("list"), trip);
    assert_eq!(found("backtest"), trip);

    let before = site.row_versions();
    site.configure("alerts.thresholds = { water_high_mm = 500, tilt_raise_deg = 60 }");
    assert_eq!(found("backtest"), ["water_high 05:20-"]);
    assert_eq!(site.row_versions(), before);

    site.command("alerts ack MH-1");
    assert_eq!(found("list"), [""; 0]);
    assert_eq!(found("list --all"), trip);
}

#[test]
fn a_flat_battery_is_on_the_work_list_until_its_sensor_is_retired() {
    let site = Site::new();
    let culvert = site.run("all");
    site.import("id,x,y\nMH-1,565000,5934000\n", "");
    site.report(
        "MH-1",
        (0..12).map(|hour| format!(r#"{{"ts":{},"battery_v":2.9}}"#, 1_773_108_000 + 3_600 * hour)),
    );
    site.expect(
        "SELECT asset_id, kind, days_left, geom IS NOT NULL FROM gis.maintenance_due",
        "MH-1|battery_low|0|t",
    );

    site.command("assets retire MH-1 --at 1h");
    assert_eq!(site.sql("SELECT count(*) FROM gis.maintenance_due"), "0");
    // A running service learns of it within a moment, and one that starts, before any reading.
    culvert.terminate();
    let _culvert = site.run("all");
    site.report("MH-1", [r#"{"cover_open":true}"#]);
    site.await_drained(13);

    assert_eq!(site.sql("SELECT kind FROM culvert.alerts"), "battery_low");
}
