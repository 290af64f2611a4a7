use serde_json::{Value, json};

use crate::support::{Backfill, Setup, Site, eventually};

/// Whether it succeeded, and its report.
fn ask(site: &Site, command: &str) -> (bool, Value) {
    let output = site.culvert().args(command.split(' ')).arg("--json").output().unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.status.success(), report)
}

/// Rows written, rows removed and rejects resolved, once the sink has stored them.
fn replay(site: &Site, options: &str) -> Value {
    let (_, report) = ask(site, format!("replay {options}").trim());
    site.await_drained(0);
    let counts = &report[if options.contains("--dry-run") { "would_change" } else { "changed" }];
    json!(["rows_written", "rows_removed", "rejects_resolved"].map(|name| &counts[name]))
}

#[test]
fn an_audit_names_what_differs_and_a_replay_mends_it_once() {
    let site = Site::new();
    let culvert = site.run("all");
    site.publish(Backfill::messages(0..10));
    site.report("MH-1", [r#"{"ts":1773108000,"water_mm":5,"extra":2.0}"#, "{", ""]);
    site.await_drained(3_803);
    let (is_whole, report) = ask(&site, "audit");
    assert!(is_whole, "{report}");
    assert_eq!(
        report["messages"],
        json!({"decoded": 3_801, "rejected": 1, "ignored": 1, "pending": 0, "lost": 0})
    );
    assert_eq!([&report["readings"]["stored"], &report["readings"]["superseded"]], [3_800, 1]);

    let contents = "SELECT sum(hashtext(o::text)) FROM culvert.observations o";
    let before = site.sql(contents);
    site.sql("DELETE FROM culvert.observations WHERE sensor_id IN ('MH-2', 'MH-3');
              UPDATE culvert.observations SET metrics = metrics || '{\"battery_v\":1}' WHERE metrics ? 'extra'");
    let (is_whole, report) = ask(&site, "audit --since 1h");
    assert!(
        !is_whole
            && report["differences"].to_string().contains("MH-1 at 2026-03-10T02:00:00Z, differs"),
        "{report}"
    );
    assert_eq!([&report["readings"]["missing"], &report["readings"]["different"]], [20, 1]);

    assert_eq!(replay(&site, "--dry-run"), json!([21, 0, 0]));
    assert_eq!(replay(&site, "--until 1h"), json!([0, 0, 0]));
    assert_eq!(replay(&site, "--sensor MH-2"), json!([10, 0, 0]));
    assert_eq!(replay(&site, ""), json!([11, 0, 0]));
    assert_eq!(replay(&site, ""), json!([0, 0, 0]));
    assert_eq!(replay(&site, "--decode"), json!([0, 0, 0]));
    assert_eq!(site.sql(contents), before);

    // An operator moves the normaliser past a message.
    culvert.terminate();
    let _ingress = site.run("mqtt-ingress");
    site.report("MH-skipped", ["1"]);
    eventually("it to reach Kafka", || site.record_count("raw") == 3_804);
    assert_eq!(ask(&site, "audit").1["messages"]["pending"], 1);
    assert_eq!(ask(&site, "status").1["stages"][0]["lag_records"], 1);
    site.group_tool(&format!(
        "--group {} --reset-offsets --all-topics --to-latest --execute",
        site.topic("normaliser")
    ));
    let (is_whole, report) = ask(&site, "audit");
    assert!(!is_whole && report["messages"]["lost"] == 1, "{report}");
    let named = report["differences"][0].as_str().unwrap().split(['/', ',']).nth(1).unwrap();
    let _sink = site.run("postgis-sink alerts");
    assert_eq!(replay(&site, &format!("--decode --offsets {named}")), json!([1, 0, 0]));
    assert!(ask(&site, "audit").0);
}

#[test]
fn a_mended_mapping_moves_rows_resolves_rejects_and_pages_nobody() {
    let site =
        Site::with(Setup { config: "[[routes]]\nfilter = \"in/{sensor_id}\"", ..Setup::DEFAULT });
    let culvert = site.run("all");
    site.publish([
        ("in/gateway", r#"{"unit":"A","ts":1773108000,"level":1}"#),
        ("in/gateway", r#"{"unit":"B","ts":1773108060,"level":2}"#),
        ("in/gateway", r#"{"unit":"B","ts":"03/04/2026 10:00","cover_open":true}"#),
        ("in/plain", r#"{"ts":1773108000,"level":3}"#),
    ]);
    site.await_drained(4);
    assert_eq!(ask(&site, "status").1["database"]["rejects"], 1);
    culvert.terminate();

    site.configure("[[routes]]\nfilter = \"in/+\"\nmapping.sensor_id = \"$.unit\"\nmapping.time_format = \"%d/%m/%Y %H:%M\"\nmapping.time_zone = \"UTC\"");
    let _culvert = site.run("all");
    assert_eq!(replay(&site, "--decode --sensor A"), json!([1, 1, 0]));
    assert_eq!(replay(&site, "--decode --since 1h"), json!([2, 1, 1]));
    assert_eq!(replay(&site, "--decode"), json!([0, 0, 0]));
    let rows = "SELECT sensor_id, observed_at::date FROM culvert.observations ORDER BY 1, 2;
                SELECT string_agg(sensor_id, ' ' ORDER BY sensor_id) FROM culvert.latest;
                SELECT bool_and(resolved), (SELECT count(*) FROM culvert.alerts) FROM culvert.rejects";
    let mended = "A|2026-03-10\nB|2026-03-10\nB|2026-04-03\nplain|2026-03-10\nA B plain\nt|0";
    assert_eq!(site.sql(rows), mended);
    assert!(ask(&site, "audit").0);

    site.sql("TRUNCATE culvert.observations, culvert.latest, culvert.alerts, culvert.rejects, culvert.offsets");
    site.expect(rows, mended);
}

#[test]
fn a_report_under_a_mistyped_prefix_creates_no_topic() {
    let site = Site::new();
    for command in ["status", "audit", "status"] {
        let output = site.culvert().arg(command).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(complaint.contains("nothing has run with kafka.prefix"), "{complaint}");
    }
    assert!(site.command("check").contains("Culvert's topics: 0"));
}

#[test]
fn gaps_explain_and_status_say_what_never_came() {
    let mut site =
        Site::with(Setup { mosquitto: Some("sys_interval 1".to_owned()), ..Setup::DEFAULT });
    let culvert = site.run("all");
    site.import("id,x,y,device\nP-1,565000,5934000,lora\n", "");
    let start = culvert_runtime::clock::now().0 / 1_000_000 - 600;
    let at = |minute: i64, more: &str| format!(r#"{{"ts":{},{more}}}"#, start + 60 * minute);
    site.report(
        "lora",
        [(0, 7), (1, 8), (8, 9), (9, 13)].map(|(minute, frame)| {
            at(minute, &format!(r#""frame_count":{frame},"cover_open":true"#))
        }),
    );
    site.report("lora", ["{"]);
    site.report("steady", [0, 1, 2, 3, 6, 7, 8, 9].map(|minute| at(minute, r#""a":1"#)));
    site.report("stopped", [0, 1, 2, 3].map(|minute| at(minute, r#""a":1"#)));
    site.await_drained(17);

    let until = culvert_model::Time((start + 600) * 1_000_000);
    let gaps = |id: &str| -> Vec<Value> {
        let summary =
            |gap: Value| json!([gap["asset_id"], gap["sensor_id"], gap["missing"], gap["by"]]);
        site.command(&format!("gaps --json --until {until} {id}"))
            .lines()
            .map(|line| summary(serde_json::from_str(line).unwrap()))
            .collect()
    };
    let by_frames = json!(["P-1", "lora", 3, "frame_counter"]);
    assert_eq!(
        gaps(""),
        [
            by_frames.clone(),
            json!([null, "steady", 2, "cadence"]),
            json!([null, "stopped", 6, "cadence"])
        ]
    );
    assert_eq!(gaps("P-1"), [by_frames]);
    assert_eq!(culvert.metric("culvert_frames_missed_total"), 3.0);

    let (_, known) = ask(&site, "explain lora");
    assert_eq!(known["last_message"]["payload"], at(9, r#""frame_count":13,"cover_open":true"#));
    let parts = [
        &known["installation"]["asset_id"],
        &known["alarms"][0]["kind"],
        &known["rejects"][0]["payload"],
    ];
    assert_eq!(parts, ["P-1", "cover_tripped", "{"]);
    let (_, by_asset) = ask(&site, "explain P-1");
    assert_eq!(
        (&by_asset["last_row"], &by_asset["rejects"]),
        (&known["last_row"], &known["rejects"])
    );
    assert!(site.command("explain lora").contains("installation\n  asset id      P-1\n"));

    // The broker forgets the session, and then overflows the new one.
    site.mosquitto.restart();
    eventually("the lost session", || ask(&site, "status").1["ingress"][0]["sessions_lost"] == 1);
    culvert.terminate();
    site.publish(Backfill::messages(0..3));
    let culvert = site.run("all");
    eventually("the broker's count", || {
        ask(&site, "status").1["ingress"][0]["dropped_by_broker"] == 140
    });
    assert_eq!(culvert.metric("culvert_broker_dropped_messages"), 140.0);
    assert_eq!(
        ask(&site, "status").1["database"],
        json!({"rejects": 1, "frames_missed_last_hour": 3})
    );
    assert!(site.command("status").contains("lag records  lag seconds"));
}

#[test]
fn a_repair_erases_no_reading_that_came_meanwhile() {
    let site = Site::new();
    let (_others, sink) = (site.run("mqtt-ingress normaliser alerts"), site.run("postgis-sink"));
    site.report("MH-1", [r#"{"ts":1773108000,"a":1}"#]);
    site.await_drained(1);
    sink.terminate();
    site.sql("DELETE FROM culvert.observations");
    let lock = site.hold("BEGIN; LOCK culvert.offsets");
    let mut replay =
        site.culvert().arg("replay").stdout(std::process::Stdio::null()).spawn().unwrap();
    site.expect("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", "1");
    site.report("MH-1", [r#"{"ts":1773108000,"b":2}"#]);
    eventually("the live reading", || site.record_count("readings") == 2);
    site.runtime.block_on(lock.batch_execute("COMMIT")).unwrap();
    assert!(replay.wait().unwrap().success());
    let _sink = site.run("postgis-sink");
    site.await_drained(2);
    assert_eq!(site.sql("SELECT metrics FROM culvert.observations"), r#"{"a": 1, "b": 2}"#);
}

#[test]
fn decoding_again_leaves_the_rows_whose_messages_it_cannot_all_see() {
    let site = Site::new();
    let _culvert = site.run("all");
    site.report("abc", [r#"{"ts":1773108000,"a":1}"#, r#"{"ts":1773108000,"b":2}"#]);
    site.await_drained(2);
    site.sql("DELETE FROM culvert.observations");
    assert_eq!(replay(&site, ""), json!([1, 0, 0]));
    let renaming = "[[routes]]\nfilter = \"city/manholes/{district}/{asset_id}/telemetry\"\nmapping.metrics.c.from = \"$.a\"";
    site.configure(renaming);
    let (_, narrow) = ask(&site, "replay --decode --offsets 3:0..1");
    assert_eq!(
        [&narrow["changed"]["rows_needing_a_wider_scope"], &narrow["changed"]["rows_written"]],
        [1, 0]
    );

    let mut expired = rdkafka::TopicPartitionList::new();
    expired.add_partition_offset(&site.topic("raw"), 3, rdkafka::Offset::End).unwrap();
    site.runtime.block_on(site.admin().delete_records(&expired, &Default::default())).unwrap();
    assert_eq!(replay(&site, "--decode"), json!([0, 0, 0]));
    assert_eq!(site.sql("SELECT metrics FROM culvert.observations"), r#"{"a": 1, "b": 2}"#);
}
