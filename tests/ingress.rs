use culvert_model::raw::Receipt;
use culvert_runtime::mqtt::Publish;
use rdkafka::Message;
use rdkafka::admin::{AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::message::Headers;

use crate::support::{Backfill, Setup, Site, eventually};

#[test]
fn routes_copy_bytes_untouched_with_their_topic_and_receipt() {
    let site = Site::new();
    let [copy, doors] = ["copy", "doors"].map(|name| site.topic(name));
    site.configure(&format!(
        r#"routes = [
            {{ name = "levels", filter = "a/{{district}}/{{asset_id}}/level", format = "json", kafka_topics = ["{copy}"] }},
            {{ name = "all of a", filter = "a/#", kafka_topics = ["{copy}"] }},
            {{ filter = "b/{{site}}/{{door}}", key = ["site", "door"], kafka_topics = ["{copy}", "{doors}"] }},
        ]"#
    ));
    let _ingress = site.run("mqtt-ingress");
    let bytes = b"\x00\xff not text".as_slice();
    site.publish(
        ["a/north/MH-1/level", "a/other", "unasked", "b/depot/3"].map(|topic| (topic, bytes)),
    );
    eventually("the last message", || {
        site.record_count("doors") == 1 && site.record_count("copy") == 3
    });

    let mut records = site.records("copy");
    let receipt = |record: &rdkafka::message::OwnedMessage| {
        let receipt = Receipt::parse(record.headers().unwrap().get(1).value.unwrap()).unwrap();
        (receipt.received_at, receipt.qos, receipt.route.to_owned())
    };
    records.sort_by_key(receipt);
    let seen = records.iter().map(|record| {
        assert_eq!(record.payload(), Some(bytes));
        let topic = str::from_utf8(record.headers().unwrap().get(0).value.unwrap()).unwrap();
        format!(
            "{topic} as {} by {} at QoS {}",
            record.key_view::<str>().unwrap().unwrap(),
            receipt(record).2,
            receipt(record).1
        )
    });
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [
            "a/north/MH-1/level as MH-1 by levels at QoS 1",
            "a/other as a/other by all of a at QoS 1",
            "b/depot/3 as depot/3 by b/{site}/{door} at QoS 1",
        ]
    );
    assert_eq!(site.record_count("raw"), 1);
}

#[test]
fn keys_land_where_a_java_producer_puts_them() {
    let site = Site::new();
    let _ingress = site.run("mqtt-ingress");
    // Kafka's own test vectors for murmur2: -790332482, -973932308 and 479470107.
    for cover in ["foobar", "21", "abc"] {
        site.report(cover, ["1"]);
    }
    eventually("three records", || site.record_count("raw") == 3);
    for record in site.records("raw") {
        let hash: i32 = match record.key().unwrap() {
            b"foobar" => -790_332_482,
            b"21" => -973_932_308,
            _ => 479_470_107,
        };
        assert_eq!(record.partition(), (hash & i32::MAX) % 6);
    }
}

fn overlapping_filters_and_retained_messages_add_nothing(version: &str) {
    let config = r#"routes = [{ filter = "c/{asset_id}/level" }, { filter = "c/MH-1/+" }, { filter = "c/MH-1/level" }]"#;
    let mut site = Site::with(Setup { config, ..Setup::DEFAULT });
    site.set("MQTT__VERSION", version);
    let _others = site.run("normaliser alerts postgis-sink");
    let ingress = site.run("mqtt-ingress");
    site.runtime.block_on(async {
        let mut publisher = culvert_simulator::connect(&site.broker()).await.unwrap();
        let (topic, payload) = ("c/MH-1/level".into(), r#"{"cover_open":true}"#.into());
        publisher
            .send(Publish { topic, payload, retained: true, ..Publish::default() })
            .await
            .unwrap();
        publisher.close().await.unwrap();
    });
    site.expect_readings(1);
    ingress.terminate();

    // The session still holds the filter that this one replaces.
    site.configure(r#"routes = [{ filter = "c/{asset_id}/#" }]"#);
    let _ingress = site.run("mqtt-ingress");
    site.publish([("c/MH-1/level", r#"{"water_mm":2}"#), ("c/MH-1/level", r#"{"water_mm":3}"#)]);
    site.expect("SELECT metrics->'water_mm' FROM culvert.latest", "3");
    site.await_drained(3);
    assert_eq!(
        site.sql("SELECT count(*), min(time_source) FROM culvert.observations"),
        "3|receipt"
    );
    assert_eq!(site.sql("SELECT count(*) FROM culvert.alerts"), "1");
}

#[test]
fn overlapping_filters_and_retained_messages_add_nothing_in_mqtt_5() {
    overlapping_filters_and_retained_messages_add_nothing("5");
}

#[test]
fn overlapping_filters_and_retained_messages_add_nothing_in_mqtt_3() {
    overlapping_filters_and_retained_messages_add_nothing("3.1.1");
}

#[test]
fn untimed_messages_never_share_a_key() {
    let site = Site::new();
    let _culvert = site.run("all");
    site.report("MH-1", (0..5_000).map(|count| format!(r#"{{"count":{count}}}"#)));
    site.expect_readings(5_000);
    let in_order = "SELECT count(*) FROM (
        SELECT metrics, row_number() OVER (ORDER BY observed_at) - 1 AS place FROM culvert.observations) o
        WHERE (metrics->>'count')::int = place";
    assert_eq!(site.sql(in_order), "5000");
}

#[test]
fn oversize_and_unreadable_messages_are_set_aside_and_block_nothing() {
    let site = Site::new();
    let _culvert = site.run("all");
    let large = format!(r#"{{"note":"{}"}}"#, "x".repeat(20_000));
    let noise = |length: u32| {
        (0..length).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8).collect::<Vec<_>>()
    };
    site.report(
        "MH-1",
        [
            large.into(),
            noise(2_000_000),
            noise(9_000_000),
            b"{\"water_mm\":1".to_vec(),
            b"7".to_vec(),
        ],
    );
    site.expect_readings(2);
    site.expect(
        "SELECT mqtt_topic, code, payload_size, length(payload) = payload_size FROM culvert.rejects ORDER BY received_at",
        "city/manholes/north/MH-1/telemetry|over_limit|2000000|t\n\
         city/manholes/north/MH-1/telemetry|over_limit|9000000|f\n\
         city/manholes/north/MH-1/telemetry|malformed|13|t",
    );
    assert!(
        site.sql("SELECT reason FROM culvert.rejects WHERE payload = '{\"water_mm\":1'")
            .contains("EOF")
    );
}

#[test]
fn a_message_too_large_for_a_users_topic_is_kept_whole_as_a_reject() {
    let site = Site::new();
    let small = site.topic("small");
    let topic =
        NewTopic::new(&small, 1, TopicReplication::Fixed(1)).set("max.message.bytes", "5000");
    site.runtime.block_on(site.admin().create_topics([&topic], &AdminOptions::new())).unwrap();
    site.configure(&format!(r#"routes = [{{ filter = "a/#", kafka_topics = ["{small}"] }}]"#));
    let _culvert = site.run("all");
    site.publish([6_000, 3_000, 3_000, 3_000].map(|size| ("a/b", vec![b'x'; size])));
    site.expect("SELECT code, length(payload) FROM culvert.rejects", "over_limit|6000");
    eventually("the others", || site.record_count("small") == 3);
}

#[test]
fn a_message_that_kafka_refuses_is_not_taken_for_delivered() {
    let site = Site::new();
    let _culvert = site.run("all");
    site.report("MH-1", ["1"]);
    site.expect_readings(1);
    let raw = site.topic("raw");
    let lower = AlterConfig::new(ResourceSpecifier::Topic(&raw)).set("max.message.bytes", "5000");
    site.runtime.block_on(site.admin().alter_configs([&lower], &AdminOptions::new())).unwrap();

    // It does not compress, and is no JSON. The limit takes a moment to apply.
    let noise = String::from_iter((1..999u64).map(|n| format!("{:x}", n.wrapping_pow(23))));
    let mut sent = 0;
    eventually("the limit to bite", || {
        site.report("MH-1", [noise.clone()]);
        sent += 1;
        site.expect("SELECT count(*) FROM culvert.rejects", &sent.to_string());
        site.sql("SELECT count(*) FROM culvert.rejects WHERE code = 'over_limit'") == "1"
    });
}

#[test]
fn more_bad_messages_than_the_window_holds_all_free_their_slots() {
    let site = Site::new();
    let culvert = site.run("all");
    site.report("MH-1", (0..70_000).map(|_| "{").chain(["1"]));
    site.expect_readings(1);
    site.expect("SELECT count(*) FROM culvert.rejects", "70000");
    assert_eq!(culvert.metric(r#"culvert_rejects_total{code="malformed""#), 70_000.0);
    assert!(culvert.log().lines().count() < 200, "rejects flood the log");
}

#[test]
fn the_backlog_of_a_removed_filter_is_kept() {
    let site = Site::new();
    site.run("mqtt-ingress").terminate();
    site.report("MH-1", ["1"]);
    site.configure(r#"routes = [{ filter = "$share/culvert/new/{asset_id}" }]"#);
    let _culvert = site.run("all");
    site.publish([("new/MH-2", "2")]);
    site.expect("SELECT sensor_id, metrics FROM culvert.observations", r#"MH-2|{"value": 2}"#);
    site.expect("SELECT code, encode(payload, 'escape') FROM culvert.rejects", "no_route|1");
}

#[test]
fn a_lost_session_is_reported_and_subscribed_again() {
    let mut site = Site::new();
    let culvert = site.run("all");
    assert_eq!(culvert.metric("culvert_mqtt_sessions_lost_total"), 0.0);
    site.mosquitto.restart();
    eventually("the loss to show", || culvert.metric("culvert_mqtt_sessions_lost_total") == 1.0);
    let _culvert = culvert.ready();
    site.publish(Backfill::messages(0..1));
    site.expect_readings(380);
}

#[test]
fn a_message_that_is_first_seen_as_a_duplicate_is_stored() {
    let site = Site::new();
    let ingress = site.run("mqtt-ingress");
    ingress.signal(nix::sys::signal::Signal::SIGSTOP);
    site.report("MH-1", ["1"]);
    drop(ingress);
    let _culvert = site.run("all");
    site.expect_readings(1);
    let [record] = &site.records("raw")[..] else { panic!("there should be one record") };
    assert!(Receipt::parse(record.headers().unwrap().get(1).value.unwrap()).unwrap().duplicate);
}
