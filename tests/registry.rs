use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Backfill, Proxy, Site, eventually, output_of, stack};

#[test]
fn confluents_python_deserializer_reads_every_topic() {
    let mut site = Site::new();
    site.set("SCHEMA_REGISTRY__URL", stack("REGISTRY_URL"));
    let _culvert = site.run("all");
    let payload = r#"{"ts":1773108000,"count":9007199254740993,"tilt_deg":40.5,"cover_open":true,"mode":"é","lon":10,"lat":53}"#;
    site.report("MH-1", [payload, "{"]);
    site.await_drained(2);

    let read = |topic| -> Value {
        let script = format!("{}/../confluent_reader.py", stack("SCRIPTS"));
        let arguments = [script, site.kafka_brokers(), stack("REGISTRY_URL"), site.topic(topic)];
        serde_json::from_str(&output_of(Command::new(stack("PYTHON")).args(arguments))).unwrap()
    };
    let reading = &read("readings")["body"];
    assert_eq!(reading["observed_at"], "2026-03-10 02:00:00+00:00");
    assert_eq!(
        reading["metrics"],
        json!({"count": 9_007_199_254_740_993_i64, "tilt_deg": 40.5, "cover_open": true, "mode": "é"})
    );
    assert_eq!(reading["position"]["projected"], json!({"epsg": 4326, "x": 10.0, "y": 53.0}));
    assert_eq!(read("alerts")["id"], site.sql("SELECT id FROM culvert.alerts"));
    assert_eq!(read("rejects")["payload"], "b'{'");
}

#[test]
fn a_registry_outage_rejects_nothing_and_both_framings_share_a_topic() {
    let mut site = Site::new();
    let upstream = site.run("mqtt-ingress normaliser alerts");
    site.publish(Backfill::messages(0..120));
    eventually("unframed records", || site.record_count("readings") == 120 * 380);
    upstream.terminate();

    let url = stack("REGISTRY_URL");
    let port = url.split([':', '/']).nth(4).unwrap();
    let link = Proxy::to(port.parse().unwrap());
    site.set(
        "SCHEMA_REGISTRY__URL",
        url.replace(port, &link.port.to_string()).replace("://", "://user:hunter2@"),
    );
    link.cut();
    let upstream = site.start("mqtt-ingress normaliser alerts");
    upstream.waits_for("normaliser: waiting for the schema registry");
    link.mend();
    let upstream = upstream.ready();

    link.cut();
    let sink = site.start("postgis-sink");
    site.publish(Backfill::messages(120..240));
    sink.waits_for("waiting for the schema registry");
    link.mend();
    Backfill::expect_whole(&site);
    assert!(!(upstream.log() + &sink.log()).contains("hunter2"));
}
