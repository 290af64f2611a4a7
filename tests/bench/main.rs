//! `make bench`: measurements on the local stack. An argument picks benchmarks by name.
#![allow(clippy::unwrap_used)]

mod alerts;
mod audit;
mod city;
mod end_to_end;
mod formats;
mod spool;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod tables;
mod usage;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const BENCHMARKS: [(&str, fn()); 7] = [
    ("end-to-end", end_to_end::run),
    ("formats", formats::run),
    ("alerts", alerts::run),
    ("spool", spool::run),
    ("audit", audit::run),
    ("city", city::run),
    ("tables", tables::run),
];

fn main() {
    let wanted: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|part| name.contains(part)) {
            println!("\n== {name}");
            run();
        }
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
