use culvert_decode::Format;
use culvert_decode::sparkplug::Node;
use culvert_decode::sparkplug::wire::{Metric, Payload, Sent, datatype::*};
use culvert_model::avro;
use prost::Message;

use crate::Bench;

/// 11:00:00
const AT: u64 = 1_781_953_200_000;

fn named(name: &str, alias: u64, datatype: u32, value: Sent) -> Metric {
    Metric { name: Some(name.to_owned()), datatype: Some(datatype), ..aliased(alias, value) }
}

fn aliased(alias: u64, value: Sent) -> Metric {
    Metric { alias: (alias > 0).then_some(alias), value: Some(value), ..Metric::default() }
}

fn payload(at: u64, seq: Option<u64>, metrics: Vec<Metric>) -> Vec<u8> {
    Payload { timestamp: Some(at), seq, metrics, uuid: None }.encode_to_vec()
}

impl Bench {
    /// A node in session 5, with device D born.
    fn born(metrics: Vec<Metric>) -> Bench {
        let mut bench = Bench::of(Format::Sparkplug);
        bench
            .on(
                "spBv1.0/G/NBIRTH/N",
                payload(AT, Some(255), vec![named("bdSeq", 0, INT64, Sent::Long(5))]),
            )
            .unwrap();
        bench.on("spBv1.0/G/DBIRTH/N/D", payload(AT, Some(0), metrics)).unwrap();
        assert!(bench.decoder.out_of_step().is_none(), "seq wraps at 256");
        bench
    }

    fn data(&mut self, at: u64, seq: u64, metrics: Vec<Metric>) -> String {
        self.summary_on("spBv1.0/G/DDATA/N/D", payload(at, Some(seq), metrics))
            .replace("G/N/D 11:00:00 ", "")
    }

    fn offline_after(&mut self, topic: &str, bd_seq: u64) -> Vec<String> {
        let decoded = self
            .on(topic, payload(AT, None, vec![named("bdSeq", 0, INT64, Sent::Long(bd_seq))]))
            .unwrap();
        decoded.presence.iter().filter(|it| !it.online).map(|it| it.sensor_id.to_string()).collect()
    }
}

fn level() -> Vec<Metric> {
    vec![named("level", 1, INT16, Sent::Int(0))]
}

#[test]
fn values_are_read_by_the_type_in_the_birth() {
    for (datatype, sent, expected) in [
        (INT8, Sent::Int(0xfe), "a=-2"),
        (INT16, Sent::Int(0xfffe), "a=-2"),
        (INT16, Sent::Int(0xffff_fffe), "a=-2"),
        (INT32, Sent::Int(0xffff_fffe), "a=-2"),
        (INT64, Sent::Long(u64::MAX - 1), "a=-2"),
        (UINT8, Sent::Int(0xfe), "a=254"),
        (UINT16, Sent::Int(0xfffe), "a=65534"),
        (UINT32, Sent::Int(0xffff_fffe), "a=4294967294"),
        (UINT32, Sent::Long(0xffff_fffe), "a=4294967294"),
        (UINT64, Sent::Long(u64::MAX), r#"a="18446744073709551615""#),
        (FLOAT, Sent::Float(3.61), "a=3.61"),
        (DOUBLE, Sent::Double(f64::NAN), "!a=not_a_number"),
        (BOOLEAN, Sent::Boolean(false), "a=false"),
        (17, Sent::Bytes("x".into()), "!a=not_a_scalar"),
    ] {
        assert_eq!(
            Bench::born(vec![named("a", 7, datatype, Sent::Int(0))]).data(
                AT,
                1,
                vec![aliased(7, sent)]
            ),
            expected
        );
    }
    let by_name = Metric { datatype: None, ..named("level", 0, 0, Sent::Int(0xffff)) };
    assert_eq!(Bench::born(level()).data(AT, 1, vec![by_name]), "level=-1");
}

#[test]
fn history_nulls_quality_and_templates() {
    let mut bench = Bench::born(level());
    let at = |ms: u64, value| Metric {
        timestamp: Some(AT - ms),
        is_historical: true,
        ..aliased(1, Sent::Int(value))
    };
    let other =
        Metric { timestamp: Some(AT - 2_000), ..named("b", 0, BOOLEAN, Sent::Boolean(true)) };
    assert_eq!(
        bench.data(AT, 1, vec![at(2_000, 1), at(1_000, 2), other, at(0, 3)]),
        "G/N/D 10:59:58 b=true level=1\nG/N/D 10:59:59 level=2\nlevel=3"
    );
    assert_eq!(
        bench.data(AT, 2, vec![Metric { is_null: true, ..aliased(1, Sent::Int(0)) }]),
        "ignored: no measurement"
    );
    let bad = Some(b"\x0a\x07Quality\x12\x04\x08\x03\x18\x00".as_slice().into());
    assert_eq!(
        bench.data(AT, 3, vec![Metric { properties: bad, ..aliased(1, Sent::Int(9)) }]),
        "!level=bad_quality"
    );
    // A template's metrics have the same field number as a payload's.
    let members =
        Payload { metrics: vec![named("rpm", 0, INT32, Sent::Int(900))], ..Payload::default() };
    assert_eq!(
        bench.data(AT, 4, vec![named("pump", 0, 19, Sent::Template(members.encode_to_vec()))]),
        "pump.rpm=900"
    );
}

#[test]
fn a_gap_or_an_unknown_alias_puts_the_node_out_of_step() {
    let mut bench = Bench::born(level());
    for (seq, alias, expected, is_out_of_step) in [
        (1, 1, "level=4", false),
        (3, 1, "level=4", true),
        (4, 1, "level=4", false),
        (5, 2, "incomplete: no birth explains alias 2", true),
    ] {
        assert_eq!(bench.data(AT, seq, vec![aliased(alias, Sent::Int(4))]), expected);
        let topic = bench.decoder.out_of_step().map(|(_, node)| node.command_topic.as_str());
        assert_eq!(topic, is_out_of_step.then_some("spBv1.0/G/NCMD/N"));
    }
}

#[test]
fn a_death_takes_the_nodes_devices_and_aliases_unless_it_is_stale() {
    let mut bench = Bench::born(level());
    assert_eq!(bench.offline_after("spBv1.0/G/NDEATH/N", 4), [""; 0]);
    assert_eq!(bench.data(AT, 1, vec![aliased(1, Sent::Int(4))]), "level=4");
    assert_eq!(bench.offline_after("spBv1.0/G/NDEATH/N", 5), ["G/N", "G/N/D"]);
    assert!(bench.data(AT, 2, vec![aliased(1, Sent::Int(4))]).starts_with("incomplete"));
    assert_eq!(Bench::born(level()).offline_after("spBv1.0/G/DDEATH/N/D", 0), ["G/N/D"]);
}

#[test]
fn data_redelivered_from_before_the_aliases_changed_is_not_misread() {
    let mut bench = Bench::born(level());
    bench.on("spBv1.0/G/DBIRTH/N/D", payload(AT + 5, Some(1), level())).unwrap();
    assert_eq!(bench.data(AT, 2, vec![aliased(1, Sent::Int(4))]), "level=4");
    bench
        .on(
            "spBv1.0/G/DBIRTH/N/D",
            payload(AT + 9, Some(3), vec![named("tilt", 1, INT16, Sent::Int(0))]),
        )
        .unwrap();
    assert!(bench.data(AT, 2, vec![aliased(1, Sent::Int(4))]).starts_with("incomplete"));
    assert!(bench.data(AT + 10, 4, vec![aliased(1, Sent::Int(4))]).ends_with("tilt=4"));
}

#[test]
fn a_birth_with_one_alias_for_two_metrics_explains_neither() {
    let mut bench = Bench::born(level());
    let twice = ["a", "b"].map(|name| named(name, 1, INT16, Sent::Int(0))).into();
    assert!(
        bench
            .summary_on("spBv1.0/G/DBIRTH/N/D", payload(AT, Some(1), twice))
            .starts_with("ambiguous")
    );
    assert!(bench.data(AT, 2, vec![aliased(1, Sent::Int(4))]).starts_with("incomplete"));
}

#[test]
fn births_survive_being_stored() {
    let mut bytes = Vec::new();
    avro::encode(Bench::born(level()).memory.get("G/N").unwrap(), None, &mut bytes);
    let mut restarted = Bench::of(Format::Sparkplug);
    restarted.memory.restore("G/N", avro::decode::<Node>(&bytes, None).ok());
    assert_eq!(restarted.data(AT, 1, vec![aliased(1, Sent::Int(0xffff))]), "level=-1");
}

#[test]
fn a_node_and_its_devices_share_a_key() {
    let route = &Format::Sparkplug.usual_routes()[0];
    for topic in ["spBv1.0/G/NBIRTH/N", "spBv1.0/G/DDATA/N/D", "site/spBv1.0/G/NDEATH/N"] {
        let mut key = String::new();
        route.write_key(topic, &mut key);
        assert_eq!(key, "G/N");
    }
    let mut bench = Bench::of(Format::Sparkplug);
    assert_eq!(bench.summary_on("spBv1.0/STATE/host", "{}"), "ignored: a host's state");
    assert_eq!(bench.summary_on("spBv1.0/G/NCMD/N", "x"), "ignored: a command");
    assert!(bench.summary_on("spBv1.0/G/NDATA/N", "{}").starts_with("malformed: not Sparkplug B"));
}
