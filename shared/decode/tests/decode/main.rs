#![allow(clippy::unwrap_used)]

mod geojson;
mod json;
mod lorawan;
mod mappings;
mod positions;
mod senml;
mod sparkplug;
mod times;

use std::collections::BTreeMap;

use culvert_decode::{
    Decoded, Decoder, Format, Memory, Message, Projector, Route, shipped_profiles,
};
use culvert_model::{Reading, Reject, Time};

const RECEIVED_AT: &str = "2026-06-20T12:00:00Z";
const TOPIC: &str = "city/manholes/north/MH-1/telemetry";

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

struct Bench {
    decoder: Decoder,
    memory: Memory,
    received_at: Time,
    retained: bool,
}

impl Bench {
    fn new(routes: &[Route], srid: i32) -> Bench {
        let decoder =
            Decoder::new(routes, &shipped_profiles(), Projector::new(srid).unwrap()).unwrap();
        Bench {
            decoder,
            memory: Memory::default(),
            received_at: RECEIVED_AT.parse().unwrap(),
            retained: false,
        }
    }

    fn of(format: Format) -> Bench {
        Bench::new(&format.usual_routes(), 4326)
    }

    /// One route on the usual topic, with these further settings.
    fn with(settings: &str) -> Bench {
        Bench::route(&format!(
            "filter = 'city/manholes/{{district}}/{{asset_id}}/telemetry'\n{settings}"
        ))
    }

    fn route(settings: &str) -> Bench {
        Bench::new(&[toml::from_str(settings).unwrap()], 4326)
    }

    fn on(&mut self, topic: &str, payload: impl AsRef<[u8]>) -> Result<Decoded, Reject> {
        let Bench { received_at, retained, .. } = *self;
        self.decoder.decode(
            Message { topic, payload: payload.as_ref(), received_at, retained, route: "" },
            &mut self.memory,
        )
    }

    #[track_caller]
    fn reading(&mut self, payload: impl AsRef<[u8]>) -> Reading {
        let [reading] = self.on(TOPIC, payload).unwrap().readings.try_into().unwrap();
        reading
    }

    /// A line for each reading; or why there is none.
    fn summary_on(&mut self, topic: &str, payload: impl AsRef<[u8]>) -> String {
        match self.on(topic, payload) {
            Err(reject) => format!("{}: {reject}", reject.code.as_str()),
            Ok(decoded) if decoded.readings.is_empty() => format!("ignored: {}", decoded.ignored),
            Ok(decoded) => decoded.readings.iter().map(summary).collect::<Vec<_>>().join("\n"),
        }
    }

    fn summary(&mut self, payload: impl AsRef<[u8]>) -> String {
        self.summary_on(TOPIC, payload)
    }
}

/// `MH-1 11:00:00 a=1 b="x" !c=why @10,53`, with the date only if it is not the day of receipt.
fn summary(reading: &Reading) -> String {
    let time = reading.observed_at.to_string();
    let mut words = vec![
        reading.sensor_id.to_string(),
        time.trim_start_matches("2026-06-20T").replace('Z', ""),
    ];
    let (metrics, flags) =
        (BTreeMap::from_iter(reading.metrics.iter()), BTreeMap::from_iter(reading.flags.iter()));
    words.extend(metrics.iter().map(|(name, value)| format!("{name}={value:?}")));
    words.extend(flags.iter().map(|(name, why)| format!("!{name}={why}")));
    words.extend(reading.position.map(|at| format!("@{:.3},{:.3}", at.lon, at.lat)));
    words.join(" ")
}
