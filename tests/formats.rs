//! Vendors' formats, several brokers, and the commands for getting a mapping right.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use culvert_model::{Body, Event, avro};
use rdkafka::Message;
use serde_json::Value;

use crate::support::{
    EXAMPLE_CONFIG, Server, Setup, Site, eventually, examples, free_port, output_of, splice, stack,
};

/// A Mosquitto behind a door that refuses MQTT 5, as a LoRaWAN server's broker does.
fn only_mqtt_3(upstream: u16) -> u16 {
    let listener = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut connect = [0; 9];
            while client.peek(&mut connect).unwrap() < connect.len() {}
            if connect[8] == 5 {
                _ = client.read(&mut [0; 1024]);
                client.write_all(&[0x20, 2, 0, 1]).unwrap();
            } else {
                splice(&client, &TcpStream::connect(("127.0.0.1", upstream)).unwrap());
            }
        }
    });
    port
}

#[test]
fn every_format_arrives_from_three_brokers_with_their_own_credentials() {
    let mut site = Site::with(Setup { config: EXAMPLE_CONFIG, ..Setup::DEFAULT });
    let passwords = site.path("passwords");
    output_of(
        Command::new("mosquitto_passwd")
            .args(["-b", "-c"])
            .arg(&passwords)
            .args(["sewers@city", "hunter2"]),
    );
    let things = Server::start(
        "mosquitto",
        &site.path(""),
        &[&format!("max_qos 0\npassword_file {}", passwords.display())],
    );
    let mut chirpstack = Server::start("mosquitto", &site.path(""), &[]);
    site.set("BROKERS__THINGS__URL", format!("mqtt://127.0.0.1:{}", only_mqtt_3(things.port)));
    site.set("BROKERS__CHIRPSTACK__URL", format!("mqtt://127.0.0.1:{}", chirpstack.port));

    site.set("BROKERS__THINGS__PASSWORD", "wrong");
    let checked = String::from_utf8(site.culvert().arg("check").output().unwrap().stdout).unwrap();
    assert!(
        checked.contains("FAIL  source things") && checked.contains("NotAuthorized"),
        "{checked}"
    );
    site.set("BROKERS__THINGS__PASSWORD", "hunter2");
    let checked = output_of(site.culvert().arg("check"));
    assert!(
        checked.contains("MQTT 3.1.1, unprotected") && checked.contains("MQTT 5, QoS 1"),
        "{checked}"
    );

    let culvert = site.run("all");
    for (topic, payload) in examples() {
        let port = match &topic[..3] {
            "v3/" => things.port,
            "app" => chirpstack.port,
            _ => site.mosquitto.port,
        };
        std::fs::write(site.path("payload"), payload).unwrap();
        let qos = if port == things.port { "0" } else { "1" };
        output_of(
            Command::new("mosquitto_pub")
                .args(["-h", "127.0.0.1", "-p", &port.to_string(), "-q", qos, "-t", &topic, "-f"])
                .arg(site.path("payload")),
        );
    }
    site.expect(
        "SELECT sensor_id, observed_at::time, coalesce(metrics->'water_mm', metrics->'distance_mm', metrics->'h2s_ppm'),
                metrics->>'gateway_id', round(ST_X(geom)) FROM culvert.latest ORDER BY 1",
        "00417|11:55:00|315||588000\n\
         0200000000d15741|11:59:57.5|1650|020000000000b001|\n\
         MH-0001|11:59:50|245||\n\
         Sewers/pump-7/wet-well|11:59:50|245||\n\
         cover-17|11:59:58.12|2030|town-hall|587468\n\
         van-2|11:59:00|1.5||588026\n\
         weir-3|11:59:00|1420||",
    );
    site.expect(
        "SELECT kind, sensor_id FROM culvert.alerts ORDER BY 1",
        "cover_tripped|cover-17\nwater_high|weir-3",
    );
    assert!(presence(&site).contains(&("MH-0002".to_owned(), false)));
    assert_eq!(culvert.metric(r#"culvert_mqtt_unprotected{broker="things""#), 1.0);
    assert_eq!(culvert.metric("culvert_mqtt_unprotected"), 1.0);

    chirpstack.stop();
    culvert.waits_for(&format!("127.0.0.1:{}", chirpstack.port));
    site.report("MH-0003", ["1"]);
    site.expect("SELECT count(*) FROM culvert.latest", "8");
    assert!(!culvert.log().contains("hunter2"));
}

fn presence(site: &Site) -> Vec<(String, bool)> {
    let presence = |record: &rdkafka::message::OwnedMessage| match avro::decode::<Event>(
        record.payload()?,
        None,
    )
    .unwrap()
    .body
    {
        Body::Presence(presence) => Some((presence.sensor_id.into(), presence.online)),
        _ => None,
    };
    site.records("readings").iter().filter_map(presence).collect()
}

fn edge_node(site: &Site) -> std::process::Child {
    let mut node = Command::new(stack("PYTHON"));
    node.arg(format!("{}/../sparkplug_node.py", stack("SCRIPTS")))
        .arg(site.mosquitto.port.to_string());
    node.stdin(Stdio::piped()).spawn().unwrap()
}

const LEVELS: &str = "SELECT string_agg(value::text, ' ' ORDER BY time) FROM culvert.readings WHERE device_id = 'Sewers/pump-7/wet-well'";

#[test]
fn sparkplug_births_outlive_a_killed_normaliser_and_a_rebalance() {
    let site =
        Site::with(Setup { config: "routes = [{ format = 'sparkplug' }]", ..Setup::DEFAULT });
    let (_others, normaliser) =
        (site.run("mqtt-ingress alerts postgis-sink"), site.run("normaliser"));
    let mut node = edge_node(&site);
    site.expect(LEVELS, "-1");
    site.await_committed("normaliser", "raw");
    drop(normaliser);

    writeln!(node.stdin.as_mut().unwrap(), "-17").unwrap();
    let second = site.start("normaliser");
    site.expect(LEVELS, "-1 -17");
    assert_eq!(
        second.metric("culvert_records_received_total"),
        1.0,
        "the birth came from its state"
    );
    let _third = site.run("normaliser");
    second.terminate();
    writeln!(node.stdin.as_mut().unwrap(), "300").unwrap();
    site.expect(LEVELS, "-1 -17 300");

    node.kill().and_then(|()| node.wait()).unwrap();
    eventually("the last will", || {
        presence(&site).contains(&("Sewers/pump-7/wet-well".to_owned(), false))
    });
    assert_eq!(site.sql("SELECT count(*) FROM culvert.rejects"), "0");
}

#[test]
fn a_node_whose_birth_was_missed_is_asked_for_it_again() {
    let site = Site::with(Setup {
        config: "routes = [{ format = 'sparkplug', rebirth = true }]",
        ..Setup::DEFAULT
    });
    let mut node = edge_node(&site);
    eventually("the node to connect", || {
        site.mosquitto.process.as_ref().unwrap().log().contains("New client connected")
    });
    let _culvert = site.run("all");
    writeln!(node.stdin.as_mut().unwrap(), "5").unwrap();
    site.expect("SELECT reason FROM culvert.rejects", "no birth explains alias 7");
    site.expect(LEVELS, "-1");
    writeln!(node.stdin.as_mut().unwrap(), "6").unwrap();
    site.expect(LEVELS, "-1 6");
    node.wait().unwrap();
}

#[test]
fn rejects_are_listed_by_cause_and_a_new_mapping_is_tried_on_them() {
    let site = Site::new();
    let _culvert = site.run("all");
    let dated = |day| format!(r#"{{"ts":"0{day}/04/2026 08:00","a":{day}}}"#).into_bytes();
    site.report(
        "MH-1",
        [dated(1), dated(2), dated(3), b"{".to_vec(), b"{\"a\":\x1b".to_vec(), b"\xff".to_vec()],
    );
    site.expect("SELECT count(*) FROM culvert.rejects", "6");
    let list = |options: &str| {
        output_of(site.culvert().args(["rejects", "list"]).args(options.split_whitespace()))
    };
    assert!(
        list("").starts_with("3 × ambiguous: `ts` \"03/04/2026 08:00\" may have")
            && !list("").contains('\x1b')
    );
    assert_eq!(list("--json").lines().count(), 4);
    assert_eq!(list("--json --since 2099-01-01"), "");

    let decoded = |options: &str| -> Vec<Value> {
        std::fs::write(site.path("rejects.jsonl"), list(options)).unwrap();
        output_of(site.culvert().args(["decode", "rejects.jsonl"]))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let causes: Vec<_> = decoded("--json --all")
        .iter()
        .map(|line| line["reject"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(
        causes.join("\n"),
        site.sql("SELECT reason FROM culvert.rejects ORDER BY received_at")
    );
    site.configure("[[routes]]\nformat = 'json'\nmapping.time_format = '%d/%m/%Y %H:%M'");
    let mended = decoded("--json --all --cause ambiguous --since 1h");
    assert_eq!(
        mended.iter().map(|line| &line["readings"][0]["observed_at"]).collect::<Vec<_>>(),
        ["2026-04-01T08:00:00Z", "2026-04-02T08:00:00Z", "2026-04-03T08:00:00Z"]
    );
}

#[test]
fn check_tries_each_connection_and_disturbs_nothing() {
    let mut site = Site::new();
    site.set("SCHEMA_REGISTRY__URL", stack("REGISTRY_URL"));
    let outcomes = |site: &Site| {
        let output = site.culvert().args(["check", "--json"]).output().unwrap();
        let lines = String::from_utf8(output.stdout).unwrap();
        let outcomes: Vec<Value> =
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        (
            output.status.success(),
            outcomes.iter().map(|it| it["ok"].as_bool().unwrap()).collect::<Vec<_>>(),
        )
    };
    assert_eq!(outcomes(&site), (true, vec![true; 5]));
    assert_eq!(site.sql("SELECT to_regnamespace('culvert')"), "");
    let culvert = site.run("all");
    assert_eq!(outcomes(&site), (true, vec![true; 5]));
    assert_eq!(culvert.metric(r#"culvert_faults_total{service="mqtt-ingress""#), 0.0);

    let nobody = format!("127.0.0.1:{}", free_port());
    for (key, scheme) in [
        ("MQTT__URL", "mqtt://"),
        ("KAFKA__BROKERS", ""),
        ("SCHEMA_REGISTRY__URL", "http://"),
        ("DATABASE__URL", "postgresql://me@"),
    ] {
        site.set(key, format!("{scheme}{nobody}"));
    }
    assert_eq!(outcomes(&site), (false, vec![true, false, false, false, false]));
}
