//! Partitions, rollups and retention. `make test-timescale` runs these on a hypertable.

use crate::support::{Backfill, Site};

/// Counts the rows in which the rollups and a fresh aggregate differ.
fn expect_exact_rollups(site: &Site) {
    for (rollup, unit) in [("hourly", "hour"), ("daily", "day")] {
        let differing = format!(
            "SELECT count(*) FILTER (WHERE (r.min, r.max, r.count) IS DISTINCT FROM (f.min, f.max, f.count) OR abs(r.mean - f.mean) > 1e-6), count(*) > 0
             FROM culvert.{rollup} r FULL JOIN (
                 SELECT device_id AS sensor_id, date_trunc('{unit}', time) AS {unit}, metric, min(value), max(value), avg(value) AS mean, count(*)
                 FROM culvert.readings GROUP BY 1, 2, 3) f USING (sensor_id, {unit}, metric)"
        );
        assert_eq!(site.sql(&differing), "0|t", "{rollup}");
    }
}

fn settle(site: &Site) {
    site.expect("SELECT culvert.settle_hour('0') OR EXISTS (SELECT FROM culvert.stale_hours WHERE hour < now() - interval '1 hour')", "f");
}

#[test]
fn rollups_equal_a_fresh_aggregate_after_a_backfill_late_data_and_a_replay() {
    let site = Site::new();
    let culvert = site.run("all");
    site.publish(Backfill::messages(150..240));
    site.expect_readings(90 * 380);
    settle(&site);
    Backfill::publish_during(&site, || {
        site.await_at_least(50_000);
        site.sql("SELECT culvert.settle_hour('0')");
    });
    Backfill::expect_whole(&site);
    expect_exact_rollups(&site);
    settle(&site);
    assert_eq!(site.sql("SELECT count(*) FROM culvert.rollups"), "1520");

    site.report(
        "MH-1",
        [
            r#"{"ts":1773108000,"water_mm":-5,"new":1e300}"#,
            r#"{"ts":1773108030,"water_mm":"high"}"#,
        ],
    );
    site.expect_readings(Backfill::READINGS + 1);
    expect_exact_rollups(&site);
    culvert.terminate();
    site.sql("DELETE FROM culvert.offsets");
    let culvert = site.run("all");
    crate::support::eventually("the replay", || {
        culvert.metric(r#"culvert_records_received_total{service="postgis-sink""#) > 125_000.0
    });
    settle(&site);
    expect_exact_rollups(&site);

    let quarters = "SELECT bucket::time, min, max, mean, count FROM culvert.buckets('MH-2', '15 min', '2026-03-10 02:00Z', '2026-03-10 02:30Z')
                    WHERE metric = 'water_mm'";
    assert_eq!(site.sql(quarters), "02:00:00|2000|2014|2007|15\n02:15:00|2015|2029|2022|15");
}

#[test]
fn a_writer_that_owns_nothing_keeps_the_history_and_retention_revives_nothing() {
    let mut site = Site::new();
    site.command("migrate");
    let writer = format!("{}_writer", site.name);
    site.sql(&format!("CREATE ROLE {writer} LOGIN PASSWORD 'writer' IN ROLE culvert_writer"));
    let address = site.database_url().rsplit_once('@').unwrap().1.to_owned();
    site.set("DATABASE__URL", format!("postgresql://{writer}:writer@{address}"));
    let culvert = site.run("all");
    site.import("id,x,y\nMH-1,586700,6135300", "");
    let now = culvert_runtime::clock::now().0 / 1_000_000;
    let days_ago = |days: i64| format!(r#"{{"ts":{},"water_mm":{days}}}"#, now - 86_400 * days);
    site.report("MH-1", [1, 400, 800].map(days_ago));
    site.expect_readings(3);
    assert_eq!(site.sql("SELECT count(DISTINCT tableoid) FROM culvert.observations"), "3");
    culvert.terminate();

    // The sink settles an hour once it has been quiet for a minute.
    site.sql("UPDATE culvert.stale_hours SET marked_at = now() - interval '1 hour'");
    site.set("DATABASE__RETENTION", "1y");
    let culvert = site.run("all");
    site.expect("SELECT value FROM culvert.readings", "1");
    let kept = "SELECT string_agg(mean::text, ' ' ORDER BY day) FROM culvert.daily";
    assert_eq!(site.sql(kept), "800 400 1");
    culvert.terminate();

    site.set("DATABASE__RETENTION", "");
    site.sql("DELETE FROM culvert.offsets");
    let _culvert = site.run("all");
    site.report("MH-1", [401, 2].map(days_ago));
    site.expect("SELECT string_agg(value::text, ' ' ORDER BY time) FROM culvert.readings", "2 1");
    assert_eq!(site.sql(kept), "800 400 2 1");
    assert_eq!(site.sql("SELECT count(*) FROM culvert.rejects"), "0");
}

#[test]
fn a_new_month_waits_for_no_other_writer() {
    let site = Site::new();
    let _culvert = site.run("all");
    site.report("MH-1", [r#"{"ts":1773108000,"a":1}"#]);
    site.expect_readings(1);
    let _open = site.hold("BEGIN; INSERT INTO culvert.observations VALUES ('other', '2026-03-10Z', now(), 'device', '{}')");
    site.report("MH-1", [r#"{"ts":1783108000,"a":2}"#]);
    site.expect_readings(2);
}

#[test]
#[ignore = "needs TimescaleDB: make test-timescale URL=…"]
fn timescale_holds_a_hypertable_that_takes_late_data_and_repeats_when_compressed() {
    let site = Site::new();
    let _culvert = site.run("all");
    site.publish(Backfill::messages(100..240));
    site.expect_readings(140 * 380);
    let can_compress = site.sql("SHOW timescaledb.license") == "timescale";
    let hypertable = "SELECT compression_enabled FROM timescaledb_information.hypertables WHERE hypertable_name = 'observations'";
    assert_eq!(site.sql(hypertable) == "t", can_compress);
    assert_ne!(site.sql(hypertable), "");
    if can_compress {
        assert_eq!(
            site.sql(
                "SELECT count(compress_chunk(chunk)) FROM show_chunks('culvert.observations') chunk"
            ),
            "1"
        );
    }
    site.publish(Backfill::messages(Backfill::MINUTES));
    Backfill::expect_whole(&site);
    site.report("MH-1", [r#"{"ts":1773122340,"water_mm":5}"#]);
    site.expect(
        "SELECT min FROM culvert.daily WHERE (sensor_id, metric) = ('MH-1', 'water_mm')",
        "5",
    );
    expect_exact_rollups(&site);
}
