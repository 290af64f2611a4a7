//! Damages the example messages. `PROPTEST_CASES=1000000` makes a long run of it.
#![allow(clippy::unwrap_used)]

use std::cell::RefCell;

use base64::prelude::{BASE64_STANDARD, Engine};
use culvert_decode::{
    Decoder, Memory, Message, Profiles, Projector, Route, limits, shipped_profiles,
};
use culvert_model::{Time, Value};
use peak_alloc::PeakAlloc;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const SPLICES: [&[u8]; 24] = [
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b"\"",
    b"null",
    b"nan",
    b"-1e308",
    b"9223372036854775808",
    b"\\u0000",
    b"\xff",
    b"\"ts\":\"1/2/03 4:05 PM +99\",",
    b"\"ts\":-9223372036854775808,",
    b"\"lat\":91,\"lon\":\"1e9W\",",
    b"\"crs\":27700,",
    b"\"h\":[{\"ts\":1781953200,\"a\":1}],",
    b"\"bt\":1e308,\"t\":1e308,",
    b"\"bv\":1e308,",
    b"\"data\":{\"data\":{}},",
    b"\x12\x00",
    b"\x18\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\x92\x01\x02\x12\x00",
];

#[derive(serde::Deserialize)]
struct Settings {
    routes: Vec<Route>,
    profiles: Profiles,
}

fn examples() -> Vec<(String, Vec<u8>)> {
    let example = |line| {
        let json: serde_json::Value = serde_json::from_str(line).unwrap();
        let binary = || BASE64_STANDARD.decode(json["payload_base64"].as_str().unwrap()).unwrap();
        (
            json["topic"].as_str().unwrap().to_owned(),
            json["payload"].as_str().map_or_else(binary, Vec::from),
        )
    };
    include_str!("../../../examples/messages.jsonl").lines().map(example).collect()
}

/// One test, because the heap's peak is the whole process's.
#[test]
fn no_payload_panics_takes_unbounded_memory_or_gives_an_unstorable_reading() {
    let Settings { routes, mut profiles } =
        toml::from_str(include_str!("../../../examples/culvert.toml")).unwrap();
    profiles.extend(shipped_profiles());
    let state = RefCell::new((
        Decoder::new(&routes, &profiles, Projector::new(25832).unwrap()).unwrap(),
        Memory::default(),
    ));
    let check = |topic: &str, payload: &[u8]| {
        let (decoder, memory) = &mut *state.borrow_mut();
        let message = Message {
            topic,
            payload,
            received_at: Time(1_781_956_800_000_000),
            retained: false,
            route: "",
        };
        HEAP.reset_peak_usage();
        let before = HEAP.current_usage();
        let readings = decoder.decode(message, memory).map(|it| it.readings).unwrap_or_default();
        let used = HEAP.peak_usage() - before;
        assert!(
            used < (4 << 20) + 160 * payload.len(),
            "{used} bytes for a payload of {}",
            payload.len()
        );
        for (name, value) in readings.iter().flat_map(|reading| reading.metrics.iter()) {
            let has_nul =
                name.contains('\0') || matches!(value, Value::Text(text) if text.contains('\0'));
            assert!(!has_nul && value.as_f64().is_none_or(f64::is_finite), "{name}={value:?}");
        }
    };

    let floods: [(&[u8], &[u8], &[u8]); 7] = [
        (b"[", b"0,", b"0]"),
        (b"[", b"{},", b"{}]"),
        (b"{\"a\":[", b"{\"\":0},", b"0]}"),
        (b"[", b"{\"v\":1},", b"{}]"),
        (b"", b"{\"data\":", b""),
        (b"", b"\x12\x00", b""),
        (b"", b"\x12\x03\x0a\x01a", b""),
    ];
    for ((topic, _), (head, body, tail)) in
        examples().iter().flat_map(|it| floods.map(|flood| (it, flood)))
    {
        check(
            topic,
            &[head, &body.repeat((limits::PAYLOAD_BYTES.most - 16) / body.len()), tail].concat(),
        );
    }

    let splice =
        prop_oneof![select(&SPLICES).prop_map(Vec::from), prop::collection::vec(any::<u8>(), 0..3)];
    let edits = prop::collection::vec((any::<Index>(), any::<bool>(), 0..4usize, splice), 0..4);
    let defaults = ProptestConfig::default();
    let config = ProptestConfig {
        cases: defaults.cases.max(20_000),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..defaults
    };
    let fuzzed = TestRunner::new(config).run(
        &(select(examples()), edits),
        |((topic, mut payload), edits)| {
            for (at, between_members, cut, splice) in edits {
                let start = at.index(payload.len() + 1);
                // An edit between members leaves the JSON whole, and so gets further in.
                let member = payload[start..]
                    .iter()
                    .position(|byte| b"{,".contains(byte))
                    .filter(|_| between_members);
                let range = member.map_or(start..(start + cut).min(payload.len()), |offset| {
                    start + offset + 1..start + offset + 1
                });
                payload.splice(range, splice);
            }
            check(&topic, &payload);
            Ok(())
        },
    );
    fuzzed.unwrap();
}
