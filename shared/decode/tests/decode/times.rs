use culvert_decode::Format;
use culvert_model::{Time, TimeSource};
use proptest::prelude::*;

use crate::{Bench, seeded};

#[test]
fn the_usual_spellings_give_one_instant() {
    let numbers = [
        "1774425600",
        "1774425600.0",
        "1774425600000",
        "1774425600000000",
        "1774425600000000000",
        "1.7744256e12",
        "20260325080000",
    ];
    let texts = [
        "1774425600",
        "2026-03-25T08:00:00Z",
        "2026-03-25t08:00:00z",
        "2026-03-25T13:30:00+05:30",
        "2026-03-25T09:00:00+0100",
        "2026-03-25 08:00:00",
        "2026-03-25 08:00",
        "20260325T080000Z",
        "2026-03-25T08:00:00,000Z",
        "2026-03-25 08:00:00 UTC",
        "2026-03-25 09:00:00 +01:00",
        "2026-03-25 09:00:00 +0100 CET",
        "2026-03-25 09:00:00 CET",
        "2026-03-25T09:00:00+01:00[Europe/Berlin]",
        "2026/03/25 08:00:00",
        "2026-3-25 8:00:00",
        "25.03.2026 08:00",
        "25.3.26 8:00",
        "25/03/2026 08:00:00",
        "25-03-2026 08:00",
        "3/25/2026 8:00:00 AM",
        "3/25/2026, 8:00 am",
        "25 Mar 2026 08:00",
        "25-Mar-2026 08:00",
        "March 25, 2026 8:00 AM",
        "Wed, 25 Mar 2026 08:00:00 GMT",
        "Wed Mar 25 08:00:00 2026",
        "Wed Mar 25 2026 09:00:00 GMT+0100",
        "2026-03-25T07:45:00Z/2026-03-25T08:00:00Z",
        "26/03/25,09:00:00+04",
        "Wed, 25 Mar 2026 10:00:00 CEST",
        "25 Mar 2026 04:00 EDT",
    ];
    let members =
        (numbers.map(String::from).into_iter().chain(texts.map(|text| format!("{text:?}"))))
            .map(|value| format!(r#""Time_Stamp":{value}"#))
            .chain([r#""date":"25.03.2026","time":"08:00:00""#.to_owned()]);
    for member in members {
        assert_eq!(
            Bench::of(Format::Json).summary(format!(r#"{{{member},"a":1}}"#)),
            "MH-1 2026-03-25T08:00:00 a=1",
            "{member}"
        );
    }
}

#[test]
fn an_impossible_time_gives_way_to_the_receipt_and_is_kept() {
    for value in [
        "0",
        "734",
        "-1",
        "946684800",
        "1e300",
        "true",
        r#""2036-01-01T00:00:00Z""#,
        r#""2026-06-20T13:00:00""#,
        r#""2026-02-30T08:00:00Z""#,
        r#""2026-06-20""#,
        r#""N/A""#,
    ] {
        let mut bench = Bench::of(Format::Json);
        let reading = bench.reading(format!(r#"{{"ts":{value},"a":1}}"#));
        assert_eq!(
            (reading.observed_at, reading.time_source),
            (bench.received_at, TimeSource::Receipt),
            "{value}"
        );
        assert!(
            reading.flags.get("time").is_some() && reading.metrics.get("ts").is_some(),
            "{value}"
        );
    }
}

#[test]
fn a_date_that_could_be_two_is_rejected_unless_the_mapping_says() {
    let payload = r#"{"ts":"03/04/2026 08:00","a":1}"#;
    assert!(
        Bench::of(Format::Json)
            .summary(payload)
            .starts_with(r#"ambiguous: `ts` "03/04/2026 08:00" may have"#)
    );
    assert_eq!(
        Bench::with("mapping.time_format = '%d/%m/%Y %H:%M'").summary(payload),
        "MH-1 2026-04-03T08:00:00 a=1"
    );
    assert!(
        Bench::of(Format::Json)
            .summary(r#"{"ts":"2026-03-04 08:00 IST","a":1}"#)
            .starts_with("ambiguous")
    );
    let mut ahead =
        Bench { received_at: "2026-07-01T08:00:05Z".parse().unwrap(), ..Bench::of(Format::Json) };
    assert!(
        ahead.summary(r#"{"ts":"01/07/2026 10:00","a":1}"#).starts_with("ambiguous"),
        "it may be local time"
    );
}

#[test]
fn local_time_follows_the_zone_through_the_night_the_clocks_go_back() {
    let mut bench = Bench::with("mapping.time_zone = 'Europe/Berlin'");
    assert_eq!(bench.summary(r#"{"ts":"2026-06-20 13:00:00","a":1}"#), "MH-1 11:00:00 a=1");
    assert_eq!(bench.summary(r#"{"ts":"2026-06-20 11:00:00Z","a":1}"#), "MH-1 11:00:00 a=1");
    for (received_at, expected) in [
        ("00:30:05", "MH-1 2025-10-26T00:30"),
        ("01:30:05", "MH-1 2025-10-26T01:30"),
        ("06:00:00", "ambiguous"),
    ] {
        bench.received_at = format!("2025-10-26T{received_at}Z").parse().unwrap();
        assert!(
            bench.summary(r#"{"ts":"2025-10-26 02:30:00","a":1}"#).starts_with(expected),
            "{received_at}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_unit_keeps_the_microsecond(micros in 1_000_000_000_000_000..1_781_000_000_000_000i64) {
        let seconds = format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000);
        for value in [micros.to_string(), format!("{micros}999"), seconds, format!("\"{}\"", Time(micros))] {
            let reading = Bench::of(Format::Json).reading(format!(r#"{{"ts":{value},"a":1}}"#));
            prop_assert_eq!(reading.observed_at, Time(micros));
        }
    }
}
