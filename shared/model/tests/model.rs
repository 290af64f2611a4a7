#![allow(clippy::unwrap_used)]

use culvert_model::avro::{self, Foreign, Record};
use culvert_model::raw::Receipt;
use culvert_model::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn event() -> Event {
    let metrics = [
        ("a", Value::Long(-1)),
        ("b", Value::Double(0.5)),
        ("c", Value::Bool(true)),
        ("d", "é".into()),
    ];
    let reading = Reading {
        sensor_id: "S".into(),
        observed_at: Time(1),
        metrics: metrics.into_iter().collect(),
        ..Reading::default()
    };
    Event {
        source: Source { ingress: "i".into(), received_at: Time(2) },
        body: Body::Reading(reading),
    }
}

fn encoded(record: &impl Record, registry_id: Option<u32>) -> Vec<u8> {
    let mut bytes = Vec::new();
    avro::encode(record, registry_id, &mut bytes);
    bytes
}

/// Users' topics hold these bytes. A change here needs a new schema file, with this one kept.
#[test]
fn version_1_is_fixed() {
    let datum = b"\x02i\x04\x00\x02S\x02\x00\x08\x02a\x00\x01\x02b\x02\0\0\0\0\0\0\xe0\x3f\x02c\x04\x01\x02d\x06\x04\xc3\xa9\0\0\0\0\0";
    assert_eq!(encoded(&event(), Some(7)), [b"\0\0\0\0\x07".as_slice(), datum].concat());
    let stored = [b"\xc3\x01\xca\xe4\x59\x81\xd9\xee\x78\x90".as_slice(), datum].concat();
    assert_eq!(encoded(&event(), None), stored);
    assert_eq!(avro::decode(&stored, None), Ok(event()));

    let receipt = Receipt::parse(b"1 1773108000000001 1dr 12 culvert-ingress a route").unwrap();
    let (received_at, ingress, route) = (Time(1_773_108_000_000_001), "culvert-ingress", "a route");
    let expected = Receipt {
        received_at,
        qos: 1,
        duplicate: true,
        retained: true,
        size: 12,
        ingress,
        route,
        ..Receipt::default()
    };
    assert_eq!(receipt, expected);
}

#[test]
fn every_kind_of_event_survives() {
    let Body::Reading(reading) = event().body else { unreachable!() };
    let position = Some(Position {
        lon: 1.0,
        lat: 2.0,
        projected: Some(Point { epsg: 3857, x: 3.0, y: 4.0 }),
    });
    let reading = Reading {
        position,
        district: Some("n".into()),
        time_source: TimeSource::Receipt,
        ..reading
    };
    for body in [
        Body::Presence(Presence {
            sensor_id: "S".into(),
            observed_at: Time(1),
            online: true,
            district: None,
        }),
        Body::Tick(Tick { raw_partition: 1, raw_partitions: 6 }),
        Body::Replace(Replace { reading }),
        Body::Retract(Retract { sensor_id: "S".into(), observed_at: Time(1) }),
    ] {
        let event = Event { body, ..event() };
        assert_eq!(avro::decode(&encoded(&event, None), None), Ok(event));
    }
}

#[test]
fn a_later_releases_schema_is_resolved() {
    let text = Event::schemas().text();
    assert!(Foreign::parse::<Event>(text).is_none());
    let later =
        text.replacen(r#""fields": ["#, r#""fields": [{"name": "added", "type": "boolean"},"#, 1);
    let mut bytes = encoded(&event(), Some(9));
    bytes.insert(5, 1);
    assert_eq!(avro::decode(&bytes, Foreign::parse::<Event>(&later).as_ref()), Ok(event()));
}

#[test]
fn a_cut_or_padded_record_is_refused() {
    let bytes = encoded(&event(), None);
    for length in 0..bytes.len() {
        assert!(avro::decode::<Event>(&bytes[..length], None).is_err(), "cut at {length}");
    }
    assert!(avro::decode::<Event>(&[bytes, vec![0]].concat(), None).is_err());
}

#[test]
fn filters_match_as_a_broker_does() {
    for (filter, topic, matches) in [
        ("a/{id}/c", "a/b/c", true),
        ("a/+/c", "a//c", true),
        ("a/+", "a/b/c", false),
        ("a/+", "a", false),
        ("a/#", "a", true),
        ("#", "$SYS/a", false),
        ("$SYS/#", "$SYS/a", true),
        ("$share/group/a/+", "a/b", true),
    ] {
        assert_eq!(filter.parse::<Filter>().unwrap().matches(topic), matches, "{filter} {topic}");
    }
    for filter in ["", "a/#/b", "a+", "a/x{id}", "{id}/{id}", "$share/group"] {
        assert!(filter.parse::<Filter>().is_err(), "{filter}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn subscriptions_bring_each_wanted_topic_exactly_once(
        filters in prop::collection::vec("([ab+]/){0,2}[ab+#]", 1..5),
        topics in prop::collection::vec("([ab]/){0,3}[ab]", 30),
    ) {
        let filters: Vec<Filter> = filters.iter().map(|text| text.parse().unwrap()).collect();
        let subscriptions = Filter::disjoint(&filters);
        for topic in topics {
            let copies = subscriptions.iter().filter(|it| it.matches(&topic)).count();
            let is_wanted = filters.iter().any(|it| it.matches(&topic));
            prop_assert!((usize::from(is_wanted)..=1).contains(&copies), "{copies} of {topic}");
        }
    }

    #[test]
    fn a_receipt_survives(time: i64, flags: [bool; 4], size: usize, route in ".*") {
        let [duplicate, retained, oversize, tick] = flags;
        let receipt = Receipt { received_at: Time(time), qos: 1, duplicate, retained, oversize, tick, size, ingress: "i", route: &route };
        let mut header = String::new();
        receipt.write(&mut header);
        prop_assert_eq!(Receipt::parse(header.as_bytes()), Ok(receipt));
    }

    #[test]
    fn a_damaged_record_is_refused_or_is_a_record(at: prop::sample::Index, byte: u8) {
        let mut bytes = encoded(&event(), None);
        *at.get_mut(&mut bytes) = byte;
        match avro::decode::<Event>(&bytes, None) {
            Ok(read) => prop_assert!(avro::decode::<Event>(&encoded(&read, None), None).is_ok()),
            Err(reject) => prop_assert_eq!(reject.code, RejectCode::Malformed),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_value_fills_one_level_and_no_other_value_fills_it_alike(a in r"[a/+#%$2F\x00\u{ffff}ø]{0,4}", b in r"[a/%2F]{0,4}") {
        let template: Filter = "{value}/command".parse().unwrap();
        let topic = template.fill(|_| &a);
        let is_refused = topic.contains(['+', '#', '\0', '\u{ffff}']);
        prop_assert!(template.matches(&topic) && !is_refused);
        prop_assert_eq!(topic == template.fill(|_| &b), a == b);
    }
}
