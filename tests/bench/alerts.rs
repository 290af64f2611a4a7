//! The alert service with 100,000 sensors.

use std::time::{Duration, Instant};

use culvert_model::Time;
use culvert_simulator::Fleet;

use crate::support::{Process, Site, eventually};
use crate::usage::{cpu_seconds, peak_mib};

const SENSORS: usize = 100_000;
const ROUNDS: u32 = 30;
const INTERVAL: Duration = Duration::from_mins(15);

pub(crate) fn run() {
    let mut site = Site::new();
    site.set("ALERTS__TICK", "10s");
    let [_ingress, normaliser, alerts] =
        ["mqtt-ingress", "normaliser", "alerts"].map(|it| site.run(it));
    let fleet = Fleet::new(SENSORS, 1);
    let publish = |round: u32| {
        let at = Time(1_772_323_200_000_000) + INTERVAL * round;
        let samples = (0..SENSORS).map(|cover| fleet.sample(cover, at));
        site.publish(samples.map(|sample| (sample.topic, sample.payload)));
    };
    (0..ROUNDS).for_each(publish);
    let readings = SENSORS * ROUNDS as usize;
    eventually("the readings", || site.record_count("readings") >= readings);
    site.await_committed("alerts", "readings");

    println!("{readings} readings from {SENSORS} sensors");
    let cpu = |process: &Process| cpu_seconds(process.pid()) * 1e6 / readings as f64;
    println!("CPU a reading: alerts {:.2} µs, normaliser {:.2} µs", cpu(&alerts), cpu(&normaliser));
    println!("peak memory a sensor {:>8.2} KiB", peak_mib(alerts.pid()) * 1024.0 / SENSORS as f64);
    alerts.terminate();
    println!("records in the state topic {}", site.record_count("alerts.state"));

    let started_at = Instant::now();
    let alerts = site.start("alerts");
    site.report("probe", [r#"{"cover_open":true}"#]);
    while alerts.metric("culvert_records_received_total") < 1.0 {
        std::thread::sleep(Duration::from_millis(10));
    }
    println!(
        "from a start to the first reading judged {:.1} s",
        started_at.elapsed().as_secs_f64()
    );
}
