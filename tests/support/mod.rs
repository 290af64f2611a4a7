//! Private servers, processes and names for one test or benchmark.

mod backfill;
mod crew;
mod database;
mod kafka;
mod process;
mod server;
mod site;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};

pub(crate) use backfill::Backfill;
pub(crate) use crew::Crew;
pub(crate) use process::{Process, culvert};
pub(crate) use server::{Proxy, Server, splice};
pub(crate) use site::{SHIPPED_MOSQUITTO, Setup, Site};

pub(crate) const SERVICES: [&str; 4] = ["mqtt-ingress", "normaliser", "alerts", "postgis-sink"];

pub(crate) const EXAMPLE_CONFIG: &str = include_str!("../../examples/culvert.toml");

/// The topic and payload of each example message.
pub(crate) fn examples() -> Vec<(String, Vec<u8>)> {
    let example = |line| {
        let json: serde_json::Value = serde_json::from_str(line).unwrap();
        let binary = || BASE64_STANDARD.decode(json["payload_base64"].as_str().unwrap()).unwrap();
        (
            json["topic"].as_str().unwrap().to_owned(),
            json["payload"].as_str().map_or_else(binary, Vec::from),
        )
    };
    include_str!("../../examples/messages.jsonl").lines().map(example).collect()
}

/// What `tests/stack/with` exported.
pub(crate) fn stack(name: &str) -> String {
    std::env::var(format!("STACK_{name}"))
        .unwrap_or_else(|_| panic!("STACK_{name} is not set: run this through `make test`"))
}

/// Below the kernel's ephemeral range, so that a server can be stopped and find it free again.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let base = 20_000 + (std::process::id() % 10) as u16 * 1_000;
    let mut candidates = std::iter::repeat_with(|| base + TAKEN.fetch_add(1, Relaxed));
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// The deadline only ends a test that has failed; it measures nothing.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let (started_at, mut pause) = (Instant::now(), Duration::from_millis(10));
    while !holds() {
        assert!(started_at.elapsed() < Duration::from_secs(150), "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub(crate) fn output_of(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success(),
        "{command:?}: {printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    printed
}
