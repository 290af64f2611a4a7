//! From the first publish to the last committed row, beside what the broker alone can do.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytes::Bytes;
use culvert_model::Time;
use culvert_runtime::mqtt::{Connection, Incoming, Outgoing, Session};
use culvert_simulator::Fleet;

use crate::median;
use crate::support::{Process, SERVICES, Site, stack};
use crate::usage::{cpu_seconds, peak_mib};

const START: Time = Time(1_772_323_200_000_000);
pub(crate) const COVERS: usize = 1_000;
const MINUTES: u32 = 400;
pub(crate) const MESSAGES: usize = COVERS * MINUTES as usize;
const ROUNDS: u32 = 3;

struct Run {
    rate: f64,
    /// Microseconds a message: each service, then Mosquitto, Kafka and PostgreSQL.
    cpu: Vec<f64>,
}

pub(crate) fn run() {
    let (bare, mut site) = (Site::new(), Site::new());
    site.set("ALERTS__TICK", "10s");
    let services = site.run_apart();
    let fleet = Fleet::new(COVERS, 1);
    // The first round warms Kafka's JVM, and is left out.
    let rounds: Vec<_> = (0..=ROUNDS)
        .map(|round| {
            let messages = messages(&fleet, round);
            (ceiling(&bare, &messages), pipeline(&site, &services, &messages, round))
        })
        .collect();
    let rounds = &rounds[1..];
    let stored = site.sql("SELECT count(*) FROM culvert.observations");
    assert_eq!(stored, (MESSAGES * (ROUNDS as usize + 1)).to_string());

    let of = |measure: &dyn Fn(&(f64, Run)) -> f64| median(rounds.iter().map(measure));
    let own_cpu = |run: &Run| run.cpu[..SERVICES.len()].iter().sum::<f64>();
    println!("{MESSAGES} messages from {COVERS} covers; medians of {ROUNDS} interleaved rounds");
    println!("broker to a subscriber that only acknowledges {:>9.0} messages/s", of(&|it| it.0));
    println!(
        "MQTT to PostGIS, through the four services    {:>9.0} messages/s",
        of(&|it| it.1.rate)
    );
    println!(
        "share of the broker's rate (target 70% or more) {:>6.0}%",
        of(&|it| 100.0 * it.1.rate / it.0)
    );
    println!(
        "share of the broker's CPU (target under 60%)    {:>6.0}%",
        of(&|it| 100.0 * own_cpu(&it.1) / it.1.cpu[4])
    );
    println!("\n{:<16}{:>16}{:>12}", "", "CPU µs/message", "peak MiB");
    let peaks = services.each_ref().map(|service| peak_mib(service.pid()));
    for (index, name) in SERVICES.iter().enumerate() {
        println!("{name:<16}{:>16.2}{:>12.0}", of(&|it| it.1.cpu[index]), peaks[index]);
    }
    println!(
        "{:<16}{:>16.2}{:>12.0}",
        "all four",
        of(&|it| own_cpu(&it.1)),
        peaks.iter().sum::<f64>()
    );
    for (index, name) in (SERVICES.len()..).zip(["Mosquitto", "Kafka", "PostgreSQL"]) {
        println!("{name:<16}{:>16.2}", of(&|it| it.1.cpu[index]));
    }
}

pub(crate) fn messages(fleet: &Fleet, round: u32) -> Vec<(&str, Bytes)> {
    let time = |minute| START + Duration::from_secs(60) * minute;
    (round * MINUTES..(round + 1) * MINUTES)
        .flat_map(|minute| (0..COVERS).map(move |cover| fleet.sample(cover, time(minute))))
        .map(|sample| (sample.topic, sample.payload.into()))
        .collect()
}

/// A subscriber that only acknowledges, and ends after one round's messages.
pub(crate) fn subscribe(site: &Site, filter: &str) -> JoinHandle<()> {
    let (broker, runtime) = (
        site.broker(),
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
    );
    let mut link = runtime.block_on(async {
        let mut link = Connection::open(&broker, "ceiling", Session::Clean).await.unwrap();
        link.queue(Outgoing::Subscribe(&[filter.to_owned()])).unwrap();
        link.flush().await.unwrap();
        link.receive().await.map(|_| link).unwrap()
    });
    // Mosquitto is fastest when its subscriber reads seldom.
    std::thread::spawn(move || {
        runtime.block_on(async move {
            let mut count = 0;
            while count < MESSAGES {
                std::thread::sleep(Duration::from_millis(10));
                link.fill().await.unwrap();
                while let Some(Incoming::Publish(publish)) = link.buffered().unwrap() {
                    link.queue(Outgoing::Ack(publish.id)).unwrap();
                    count += 1;
                }
                link.flush().await.unwrap();
            }
        })
    })
}

pub(crate) fn ceiling(site: &Site, messages: &[(&str, Bytes)]) -> f64 {
    let (subscriber, started_at) = (subscribe(site, "city/manholes/+/+/telemetry"), Instant::now());
    site.publish(messages.iter().cloned());
    subscriber.join().unwrap();
    MESSAGES as f64 / started_at.elapsed().as_secs_f64()
}

fn pipeline(site: &Site, services: &[Process; 4], messages: &[(&str, Bytes)], round: u32) -> Run {
    let servers = ["KAFKA_PID", "POSTGRES_PID"].map(|name| stack(name).parse().unwrap());
    let pids: Vec<_> =
        (services.iter().chain(&site.mosquitto.process).map(Process::pid)).chain(servers).collect();
    let cpu = || pids.iter().map(|pid| cpu_seconds(*pid)).collect::<Vec<_>>();
    let total = MESSAGES * (round as usize + 1);

    let (before, started_at) = (cpu(), Instant::now());
    site.publish(messages.iter().cloned());
    while services[3].metric("culvert_records_written_total") < total as f64 {
        assert!(started_at.elapsed() < Duration::from_secs(300), "the pipeline is stuck");
        std::thread::sleep(Duration::from_millis(20));
    }
    let rate = MESSAGES as f64 / started_at.elapsed().as_secs_f64();
    // The alert service's last checkpoint is part of the work.
    site.await_drained(total);
    Run {
        rate,
        cpu: cpu()
            .iter()
            .zip(before)
            .map(|(after, before)| (after - before) * 1e6 / MESSAGES as f64)
            .collect(),
    }
}
