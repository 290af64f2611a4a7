//! `audit` and `replay` at two sizes, which shows whether their memory is flat.

use std::process::Stdio;
use std::time::{Duration, Instant};

use culvert_model::Time;
use culvert_simulator::Fleet;

use crate::support::Site;
use crate::usage::peak_mib;

const COVERS: usize = 1_000;

pub(crate) fn run() {
    let (site, fleet) = (Site::new(), Fleet::new(COVERS, 1));
    let _culvert = site.run("all");
    for minutes in [0..250, 250..1_000] {
        let readings = COVERS * minutes.end as usize;
        let time = |minute| Time(1_772_323_200_000_000) + Duration::from_secs(60) * minute;
        let fleet = &fleet;
        let samples = minutes
            .flat_map(|minute| (0..COVERS).map(move |cover| fleet.sample(cover, time(minute))));
        site.publish(samples.map(|sample| (sample.topic, sample.payload)));
        site.await_drained(readings);
        for command in ["audit", "replay", "replay --decode"] {
            measure(&site, command, command, readings);
        }
    }
    site.sql("TRUNCATE culvert.observations");
    measure(&site, "replay into an empty table", "replay", COVERS * 1_000);
}

fn measure(site: &Site, name: &str, command: &str, readings: usize) {
    let (started_at, mut peak) = (Instant::now(), 0.0_f64);
    let mut child = site.culvert().args(command.split(' ')).stdout(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        peak = peak.max(peak_mib(child.id()));
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(child.wait().unwrap().success());
    let rate = readings as f64 / started_at.elapsed().as_secs_f64();
    println!("{name:<28}{readings:>8} readings {rate:>8.0} a second {peak:>5.0} MiB");
}
