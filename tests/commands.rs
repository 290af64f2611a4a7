//! The commands that need no server.

use std::io::BufRead;
use std::process::Output;

use serde_json::{Value, json};

use crate::support::{culvert, output_of};

fn run(config: &[u8], environment: &[(&str, &str)], arguments: &str, input: &[u8]) -> Output {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("culvert.toml"), config).unwrap();
    std::fs::write(directory.path().join("input"), input).unwrap();
    culvert()
        .current_dir(&directory)
        .envs(environment.iter().copied())
        .args(arguments.split(' '))
        .output()
        .unwrap()
}

fn lines(output: &Output) -> Vec<Value> {
    output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

const MESSAGES: &str = r#"{"topic":"city/manholes/north/A/telemetry","payload":"{\"water_mm\":4,\"lon\":9,\"lat\":0.5}","received_at":"2026-03-10T08:00:00Z"}

{"topic":"city/manholes/north/A/telemetry","payload_base64":"ew=="}
{"topic":"city/manholes/north/A/status","payload":"offline"}
"#;

#[test]
fn decode_prints_a_line_for_each_message() {
    let output = run(
        b"",
        &[("CULVERT_GIS__SRID", "32632")],
        "decode --format json input",
        MESSAGES.as_bytes(),
    );
    let printed = lines(&output);
    let reading = &printed[0]["readings"][0];
    assert_eq!(reading["observed_at"], "2026-03-10T08:00:00Z");
    assert_eq!(
        (&reading["sensor_id"], &reading["metrics"], &reading["lon"]),
        (&json!("A"), &json!({"water_mm": 4}), &json!(9.0))
    );
    assert!(
        (reading["x"].as_f64().unwrap() - 500_000.0).abs() < 1e-6,
        "9° is the zone's central meridian"
    );
    assert!(printed[1]["reject"].as_str().unwrap().contains("not valid JSON"));
    assert_eq!(printed[2..], [json!({"ignore": "presence: offline"})]);
    assert!(output.status.success());
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let utf16 = |text: &str| {
        ("\u{feff}".to_owned() + &text.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let config = "[GIS]\nSrid = \"epsg:32632\"\n";
    let clean = lines(&run(config.as_bytes(), &[], "decode input", MESSAGES.as_bytes()));
    assert_eq!(clean.len(), 3);
    assert_eq!(lines(&run(&utf16(config), &[], "decode input", &utf16(MESSAGES))), clean);
}

#[test]
fn a_bad_input_line_is_named_and_the_rest_decoded() {
    let output = run(b"", &[], "decode input", format!("nonsense\n{MESSAGES}").as_bytes());
    assert!(lines(&output)[0]["reject"].as_str().unwrap().starts_with("input line 1:"));
    assert_eq!((lines(&output).len(), output.status.code()), (4, Some(1)));
}

#[test]
fn a_wrong_setting_is_named_and_no_password_is() {
    let cases: [(&str, &[_], &str); 21] = [
        ("", &[("CULVERT_DATABASE_PASSWORD_FILE", "secret")], "as CULVERT_DATABASE__PASSWORD_FILE"),
        ("", &[("CULVERT_SCHEMA_REGISTRY_URL", "http://host")], "as CULVERT_SCHEMA_REGISTRY__URL"),
        ("mqtt.edges = true\nspool.overflow = \"drop_oldest\"", &[], "an edge deletes"),
        ("database.retention = \"6m\"", &[], "a day or more"),
        ("mqtt.password = 48151623", &[], "invalid type: integer, expected a string"),
        (
            "database = 'postgresql://me:hunter2@host'",
            &[],
            "culvert.toml:1: invalid type: string, expected",
        ),
        (
            "",
            &[("CULVERT_SCHEMA_REGISTRY__URL", "https://key:hunter2/x@host:1")],
            "invalid port number",
        ),
        (
            "[[routes]]\nformat = 'json'\n\n[[routes]]\nformat = 'ttn'\nprofile = 'acme'",
            &[],
            "culvert.toml:4: there is no profile \"acme\"; use one of",
        ),
        (
            "[[routes]]\nformat = 'ttn'\nbroker = 'things'",
            &[],
            "culvert.toml:1: there is no section [brokers.things]",
        ),
        ("[[routes]]\nformat = 'xml'", &[], "culvert.toml:2: unknown format \"xml\"; use one of"),
        ("[gis]\nsrid = 4326\nSRID = 27700", &[], "given twice"),
        (
            "kafka.prefix = 'a'",
            &[("CULVERT_KAFKA__PREFIX", "a b")],
            "CULVERT_KAFKA__PREFIX: \"a b\" must be",
        ),
        ("[mqtt]\n\npasword = \"hunter2\"", &[], "culvert.toml:3: unknown field `pasword`"),
        ("[mqtt]\npassword = \"hunter2", &[], "culvert.toml:2:"),
        ("", &[("CULVERT_KAFKA__BROKER", "x")], "unknown field `broker`"),
        ("", &[("CULVERT_MQTT__URL", "http://me:hunter2@localhost")], "mqtt://HOST:PORT"),
        ("gis.srid = 999999", &[], "EPSG:999999 is not"),
        ("gis.srid = 5703", &[], "EPSG:5703 is not"),
        ("[[routes]]\nfilter = \"a/#/b\"", &[], "culvert.toml:2: filter \"a/#/b\" may have # only"),
        ("[[routes]]\nfilter = \"a\"\nkafka_topics = [\"culvert.readings\"]", &[], "Culvert's own"),
        ("alerts.thresholds.tilt_raise_deg = 200", &[], "from 1 to 180"),
    ];
    for (config, environment, expected) in cases {
        let output = run(config.as_bytes(), environment, "decode input", b"");
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success()
                && complaint.contains(expected)
                && !complaint.contains("hunter2"),
            "{complaint}"
        );
    }
}

#[test]
fn check_passes_kubernetes_variables_but_not_an_open_console() {
    let injected = [
        ("CULVERT_KAFKA_PORT", "tcp://10.0.0.1:9092"),
        ("CULVERT_CONSOLE_SERVICE_HOST", "10.0.0.2"),
    ];
    assert!(run(b"", &injected, "check --offline", b"").status.success());
    let open = run(b"console.listen = '0.0.0.0:8080'", &[], "check --offline --json", b"");
    assert!(lines(&open)[0]["detail"].as_str().unwrap().contains("without authentication"));
    assert!(!open.status.success());
}

#[test]
fn check_fails_even_when_nobody_reads_it() {
    let status_with = |srid| {
        let (_, unread) = std::io::pipe().unwrap();
        let mut check = culvert();
        check.args(["check", "--offline"]).env("CULVERT_GIS__SRID", srid).stdout(unread);
        check.output().unwrap().status.success()
    };
    assert!(status_with("4326"));
    assert!(!status_with("none"));
}

#[test]
fn simulate_repeats_itself_and_decode_reads_it() {
    let arguments = "simulate --covers 5 --backfill 10m --until 2026-03-10T06:00:00Z --print";
    let printed = output_of(culvert().args(arguments.split(' ')));
    assert_eq!(output_of(culvert().args(arguments.split(' '))), printed);
    let decoded = lines(&run(b"", &[], "decode input", printed.as_bytes()));
    assert_eq!(decoded.len(), 50);
    assert_eq!(decoded[49]["readings"][0]["observed_at"], "2026-03-10T05:59:00Z");
}
