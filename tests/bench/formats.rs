//! What decoding costs in each format, beside only parsing the same bytes.

use std::hint::black_box;
use std::time::Instant;

use culvert_decode::{Memory, Message};
use culvert_runtime::Config;

use crate::median;
use crate::support::{EXAMPLE_CONFIG, examples};

const REPEATS: u32 = 20_480;
const ROUNDS: usize = 9;

pub(crate) fn run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, EXAMPLE_CONFIG).unwrap();
    let config = Config::load(Some(file.path())).unwrap();
    let (mut decoder, mut memory) = (config.decoder(&config.routes).unwrap(), Memory::default());
    let received_at = "2026-06-20T12:00:00Z".parse().unwrap();

    let mut messages = examples();
    let buffered: Vec<_> = (0..240)
        .map(|minute| {
            format!(
                r#"{{"ts":{},"water_mm":{minute},"tilt_deg":0.5,"battery_v":3.61}}"#,
                1_781_900_000 + 60 * minute
            )
        })
        .collect();
    messages.push((
        "city/manholes/north/buffered/telemetry".to_owned(),
        format!("[{}]", buffered.join(",")).into(),
    ));
    let names = [
        "json",
        "",
        "senml",
        "geojson",
        "",
        "",
        "sparkplug",
        "ttn",
        "chirpstack",
        "json, mapped",
        "json, 240 buffered",
    ];

    println!("{:<20}{:>8}{:>12}{:>14}{:>8}", "", "bytes", "decode µs", "serde_json µs", "ratio");
    for ((topic, payload), name) in messages.iter().zip(names) {
        let route = &config.routes.iter().find(|route| route.filter.matches(topic)).unwrap().name;
        let message = Message { topic, payload, received_at, retained: false, route };
        let decoded = decoder.decode(message, &mut memory).unwrap();
        if name.is_empty() {
            continue;
        }
        assert!(!decoded.readings.is_empty());
        // Sparkplug's `seq` is its last field, and must count up.
        let counted = |seq: usize| {
            [&payload[..payload.len() - 1], &[seq as u8 | 0x80, (seq >> 7) as u8]].concat()
        };
        let in_sequence: Vec<_> = if name == "sparkplug" {
            (0..256).map(counted).collect()
        } else {
            vec![payload.clone()]
        };
        let repeats = REPEATS / decoded.readings.len() as u32;
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| {
                let mut turns = in_sequence.iter().cycle();
                let ours = micros(repeats, || {
                    drop(black_box(decoder.decode(
                        Message { payload: turns.next().unwrap(), ..message },
                        &mut memory,
                    )))
                });
                (
                    ours,
                    micros(repeats, || {
                        drop(black_box(serde_json::from_slice::<serde_json::Value>(black_box(
                            payload,
                        ))))
                    }),
                )
            })
            .collect();
        let (ours, parse) =
            (median(rounds.iter().map(|it| it.0)), median(rounds.iter().map(|it| it.1)));
        print!("{name:<20}{:>8}{ours:>12.2}", payload.len());
        match name {
            "sparkplug" => println!("    the same five values as json"),
            _ => println!("{parse:>14.2}{:>8.2}", ours / parse),
        }
    }
}

fn micros(repeats: u32, mut work: impl FnMut()) -> f64 {
    let started_at = Instant::now();
    (0..repeats).for_each(|_| work());
    started_at.elapsed().as_secs_f64() * 1e6 / f64::from(repeats)
}
