//! table-sink beside the main sink, and outbound beside the broker alone.

use std::time::{Duration, Instant};

use culvert_simulator::Fleet;

use crate::end_to_end::{self, COVERS, MESSAGES};
use crate::median;
use crate::support::{Process, Setup, Site, eventually};

const CONFIG: &str = r#"
    [tables.readings]
    filter = "city/manholes/+/{asset_id}/telemetry"
    table = "readings"
    key = ["asset_id", "at"]
    columns = { asset_id = "{asset_id}", at = "$.ts", tilt_deg = "$.tilt_deg", cover_open = "$.cover_open", water_mm = "$.water_mm", temp_c = "$.temp_c", battery_v = "$.battery_v" }

    [outbound.commands]
    table = "commands"
    topic = "city/manholes/{district}/{asset_id}/command"
    operations = ["insert"]
"#;

const TABLES: &str = "
    CREATE TABLE readings (asset_id text, at timestamptz, tilt_deg real, cover_open boolean, water_mm integer, temp_c real, battery_v real, PRIMARY KEY (asset_id, at));
    CREATE TABLE commands (id integer PRIMARY KEY, district text, asset_id text, command text)";

pub(crate) fn run() {
    let (site, bare) = (Site::with(Setup { config: CONFIG, ..Setup::DEFAULT }), Site::new());
    site.sql(TABLES);
    let (_feeders, outbound, fleet) =
        (site.run("mqtt-ingress normaliser"), site.run("outbound"), Fleet::new(COVERS, 1));
    let round = |round| {
        let messages = end_to_end::messages(&fleet, round);
        site.publish(messages.iter().cloned());
        eventually("Kafka to have them", || {
            site.record_count("readings") == MESSAGES * (round as usize + 1)
        });
        let [main, table] = ["postgis-sink", "table-sink"].map(|sink| catch_up(&site, sink));
        let subscriber = end_to_end::subscribe(&site, "city/manholes/+/+/command");
        let first = MESSAGES * round as usize;
        site.sql(&format!("INSERT INTO commands SELECT i, 'north', 'MH-' || i % 1000, 'report' FROM generate_series({first} + 1, {first} + {MESSAGES}) i"));
        let committed_at = Instant::now();
        subscriber.join().unwrap();
        [
            main,
            table,
            MESSAGES as f64 / committed_at.elapsed().as_secs_f64(),
            end_to_end::ceiling(&bare, &messages),
        ]
    };
    let rounds: Vec<_> = (0..3).map(round).collect();
    outbound.terminate();
    site.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()");

    let [main, table, outbound, ceiling] =
        [0, 1, 2, 3].map(|at| median(rounds.iter().map(|it| it[at])));
    println!(
        "table-sink {table:.0} rows/s, {:.0}% of the main sink's {main:.0} (target 50%)",
        100.0 * table / main
    );
    println!(
        "outbound {outbound:.0} changes/s, {:.0}% of the broker's {ceiling:.0} (target 50%)",
        100.0 * outbound / ceiling
    );
}

/// From its first record to its last row.
fn catch_up(site: &Site, sink: &str) -> f64 {
    let sink = site.start(sink);
    let reach = |sink: &Process, metric, count| {
        let deadline = Instant::now() + Duration::from_secs(60);
        while sink.metric(metric) < count {
            assert!(Instant::now() < deadline, "the sink is stuck");
            std::thread::sleep(Duration::from_millis(10));
        }
        Instant::now()
    };
    let started_at = reach(&sink, "culvert_records_received_total", 1.0);
    let took = reach(&sink, "culvert_records_written_total", MESSAGES as f64) - started_at;
    sink.terminate();
    MESSAGES as f64 / took.as_secs_f64()
}
