use culvert_decode::Format;
use culvert_model::Value;
use proptest::prelude::*;

use crate::{Bench, TOPIC, seeded};

#[test]
fn payloads_become_readings() {
    for (payload, expected) in [
        (r#"{"ts":"2026-06-20T11:00:00Z","a":0,"b":false,"c":null}"#, "MH-1 11:00:00 a=0 b=false"),
        (
            r#"{"tank":{"level":1.5,"probes":[7,{"ok":true}]},"none":{}}"#,
            "MH-1 12:00:00 tank.level=1.5 tank.probes.0=7 tank.probes.1.ok=true",
        ),
        (
            r#"{"a":"12","b":" -0,25 ","c":"1,250","d":"007","e":"12E4","f":"1.5e2"}"#,
            r#"MH-1 12:00:00 a=12 b=-0.25 c="1,250" d="007" e="12E4" f=150.0"#,
        ),
        (
            r#"{"a":9007199254740993,"b":18446744073709551615,"c":89000100000000009999,"d":1e30}"#,
            r#"MH-1 12:00:00 a=9007199254740993 b="18446744073709551615" c="89000100000000009999" d=1e30"#,
        ),
        (
            r#"{"a":nan,"b":-Infinity,"c":"nan inside","d":1}"#,
            r#"MH-1 12:00:00 c="nan inside" d=1"#,
        ),
        ("\u{feff}{\"a\":1}\r\n\0", "MH-1 12:00:00 a=1"),
        ("21.5", "MH-1 12:00:00 value=21.5"),
        ("3,61", "MH-1 12:00:00 value=3.61"),
        ("OPEN", r#"MH-1 12:00:00 value="OPEN""#),
        (r#"{"device_id":"MH-1","a":1}"#, "MH-1 12:00:00 a=1"),
        (r#"{"device_id":"modem-9","a":1}"#, r#"MH-1 12:00:00 a=1 device_id="modem-9""#),
        (r#"{"data":{"time":"2026-06-20T11:00:00Z","a":1}}"#, "MH-1 11:00:00 data.a=1"),
        (
            r#"[{"ts":1781953200,"a":1},{"ts":1781949600,"a":2},{"ts":1781953200,"b":3}]"#,
            "MH-1 11:00:00 a=1 b=3\nMH-1 10:00:00 a=2",
        ),
        (
            r#"[{"ts":1781953200,"a":1},{"ts":1781953200,"a":2}]"#,
            "MH-1 11:00:00 a=2 !a=overruled: 1",
        ),
        (
            r#"{"model":"X1","log":[{"ts":1781949600,"a":1},{"ts":1781953200,"a":2}]}"#,
            "MH-1 10:00:00 a=1 model=\"X1\"\nMH-1 11:00:00 a=2 model=\"X1\"",
        ),
        (
            r#"{"battery_v":3.5,"log":[{"ts":1781949600,"a":1}]}"#,
            "MH-1 10:00:00 a=1\nMH-1 12:00:00 battery_v=3.5",
        ),
        (
            r#"{"cover_open":"open","log":[{"ts":1781949600,"a":1}]}"#,
            "MH-1 10:00:00 a=1\nMH-1 12:00:00 cover_open=\"open\"",
        ),
        (
            r#"{"lat":53,"lon":9,"log":[{"ts":1781949600,"a":1}]}"#,
            "MH-1 10:00:00 a=1 @9.000,53.000",
        ),
        (
            r#"{"a":[{"ts":1781949600,"value":1}],"b":[{"ts":1781949600,"value":2}]}"#,
            "MH-1 10:00:00 a=1 b=2",
        ),
        (
            r#"{"ts":12345,"time":{"seconds":"1781949600","nanos":500000000}}"#,
            "MH-1 10:00:00.5 ts=12345",
        ),
        (r#"{"name":"ab\u0000\u0000"}"#, r#"MH-1 12:00:00 name="ab""#),
        ("", "ignored: an empty message clears a retained one"),
        ("{}", "ignored: no measurement"),
    ] {
        assert_eq!(Bench::of(Format::Json).summary(payload), expected, "{payload}");
    }
}

#[test]
fn what_cannot_be_read_is_rejected_with_its_cause() {
    let many = |count: usize, each: &dyn Fn(usize) -> String| {
        (0..count).map(each).collect::<Vec<_>>().join(",")
    };
    for (payload, expected) in [
        (r#"{"a":12"#.to_owned(), "malformed: not valid JSON: EOF"),
        (r#"{"a":1}{"a":2}"#.to_owned(), "malformed: not valid JSON: trailing"),
        (r#"{"note":"a\u0000b"}"#.to_owned(), r#"malformed: "note" holds a NUL"#),
        (r#"{"a.b":1,"a":{"b":2}}"#.to_owned(), "ambiguous: `a.b` has several values"),
        (
            r#"[{"ts":1781949600,"name":"a","value":1},{"ts":1781949600,"name":"b","value":2}]"#
                .to_owned(),
            "ambiguous: `name` shows different things",
        ),
        (
            format!(
                "[{}]",
                many(5, &|n| format!(r#"{{"x":500000,"y":500000,"crs":{}}}"#, 32_601 + n))
            ),
            "over_limit: over the limit of 4 coordinate systems",
        ),
        (r#"[{"a":1},{"a":2}]"#.to_owned(), "ambiguous: `a` has several values and no times"),
        ("[1,2]".to_owned(), "ambiguous: entry 0"),
        (" ".repeat(1 << 20) + "1", "over_limit: over the limit of 1048576 bytes"),
        ("[".repeat(100_000), "over_limit: over the limit of 32 levels"),
        (
            format!(r#"{{"{}":1}}"#, "n".repeat(257)),
            "over_limit: over the limit of 256 bytes in a metric's name",
        ),
        (
            format!("{{{}}}", many(10_001, &|n| format!(r#""m{n}":1"#))),
            "over_limit: over the limit of 10000 metrics",
        ),
        (
            format!("[{}]", many(10_001, &|n| format!(r#"{{"ts":{},"a":1}}"#, 1_781_000_000 + n))),
            "over_limit: over the limit of 10000 readings",
        ),
    ] {
        let summary = Bench::of(Format::Json).summary(&payload);
        assert!(summary.starts_with(expected), "{summary}");
    }
    let mut bench = Bench::of(Format::Json);
    assert_eq!(bench.summary(b"{\"a\":\"\xe9\"}"), "malformed: the payload is not UTF-8 text");
    assert_eq!(
        bench.summary_on("city/manholes/north//telemetry", "1"),
        "incomplete: the sensor id is empty"
    );
    assert!(
        bench.summary_on(&TOPIC.replace("MH-1", &"x".repeat(257)), "1").starts_with("over_limit")
    );
    assert!(bench.summary_on("elsewhere", "1").starts_with("no_route"));
}

#[test]
fn without_an_id_in_the_topic_the_payload_or_the_topic_names_the_sensor() {
    let mut bench = Bench::route("filter = 'plant/#'");
    assert_eq!(bench.summary_on("plant/a", r#"{"sensorId":"0042","a":1}"#), "0042 12:00:00 a=1");
    assert_eq!(bench.summary_on("plant/a", "1"), "plant/a 12:00:00 value=1");
}

#[test]
fn a_retained_message_counts_only_with_its_own_time() {
    let mut bench = Bench { retained: true, ..Bench::of(Format::Json) };
    assert_eq!(bench.summary(r#"{"ts":1781953200,"a":1}"#), "MH-1 11:00:00 a=1");
    assert!(bench.summary(r#"{"a":1}"#).starts_with("ignored"));
    assert_eq!(bench.on("city/manholes/north/MH-1/status", "online").unwrap().presence, []);
}

#[test]
fn status_messages_are_presence() {
    for (payload, online, readings) in [
        ("offline", Some(false), 0),
        ("\"Online\"", Some(true), 0),
        (r#"{"online":false,"ts":1781953200,"battery_v":3.5}"#, Some(false), 0),
        (r#"{"status":"online","ts":1781953200}"#, Some(true), 0),
        (r#"{"status":"online","battery_v":3.5}"#, Some(true), 1),
        (r#"{"battery_v":3.5}"#, None, 1),
    ] {
        let decoded =
            Bench::of(Format::Json).on("city/manholes/north/MH-1/status", payload).unwrap();
        assert_eq!(
            (decoded.presence.first().map(|it| it.online), decoded.readings.len()),
            (online, readings),
            "{payload}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn numbers_are_exact(long: i64, double in prop::num::f64::NORMAL) {
        let reading = Bench::of(Format::Json).reading(format!(r#"{{"a":{long},"b":{double:e},"c":"{long}"}}"#));
        let values: Vec<_> = reading.metrics.into_iter().map(|(_, value)| value).collect();
        prop_assert!(matches!(values[..], [Value::Long(a), Value::Double(b), Value::Long(c)] if (a, b, c) == (long, double, long)));
    }
}
