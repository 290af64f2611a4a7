//! Private servers, processes and names for one test or benchmark.

mod backfill;
mod kafka;
mod process;
mod server;
mod site;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub(crate) use backfill::Backfill;
pub(crate) use process::{Process, culvert};
pub(crate) use server::{Proxy, Server};
pub(crate) use site::{Setup, Site};

pub(crate) const SERVICES: [&str; 4] = ["mqtt-ingress", "normaliser", "alerts", "postgis-sink"];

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
