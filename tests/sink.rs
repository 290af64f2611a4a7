use culvert_model::{Body, Event, Reading, Replace, Retract, Source, Time, Value, avro};

use crate::support::{Backfill, Setup, Site, output_of};

#[test]
fn kafkas_own_tool_shows_the_lag_and_replays_into_an_emptied_table() {
    let site = Site::new();
    let lag = || -> usize {
        let table = site.group_tool(&format!("--describe --group {}", site.topic("postgis-sink")));
        let rows = table.lines().filter(|row| row.contains(&site.topic("readings")));
        rows.map(|row| row.split_whitespace().nth(5).unwrap().parse::<usize>().unwrap()).sum()
    };
    let _others = site.run("mqtt-ingress normaliser alerts");
    let sink = site.run("postgis-sink");
    site.publish(Backfill::messages(0..40));
    site.await_drained(40 * 380);
    sink.terminate();
    site.publish(Backfill::messages(40..240));
    crate::support::eventually("the backlog", || {
        site.record_count("readings") == Backfill::READINGS
    });
    assert_eq!(lag(), 200 * 380);

    let sink = site.run("postgis-sink");
    Backfill::expect_whole(&site);
    assert_eq!(lag(), 0);
    sink.terminate();

    site.sql("TRUNCATE culvert.observations, culvert.alerts");
    site.rewind("postgis-sink");
    let _sink = site.start("postgis-sink");
    Backfill::expect_whole(&site);
}

#[test]
fn messages_with_one_key_merge_and_the_later_wins_on_replay_too() {
    let site = Site::new();
    let culvert = site.run("all");
    let row = "SELECT metrics, ST_AsText(geom) FROM culvert.observations";
    site.report("MH-1", [r#"{"ts":1773108000,"water_mm":100,"lon":10,"lat":53}"#]);
    site.expect(row, r#"{"water_mm": 100}|POINT(10 53)"#);
    site.report("MH-1", [r#"{"ts":1773108000,"battery_v":3.0}"#]);
    site.expect(row, r#"{"water_mm": 100, "battery_v": 3.0}|POINT(10 53)"#);
    assert_eq!(culvert.metric("culvert_conflicts_total"), 0.0);

    site.report(
        "MH-1",
        [150, 200].map(|mm| format!(r#"{{"ts":1773108000,"water_mm":{mm},"battery_v":3}}"#)),
    );
    site.await_drained(4);
    assert_eq!(site.sql(row), r#"{"water_mm": 200, "battery_v": 3.0}|POINT(10 53)"#);
    assert_eq!(site.sql("SELECT metrics->'water_mm' FROM culvert.latest"), "200");
    assert_eq!(culvert.metric("culvert_conflicts_total"), 2.0);
    culvert.terminate();

    let before = site.row_versions();
    for group in ["normaliser", "alerts", "postgis-sink"] {
        site.rewind(group);
    }
    let culvert = site.run("all");
    site.await_drained(4);
    assert_eq!(site.record_count("readings"), 8);
    assert_eq!(site.row_versions(), before);
    assert_eq!(culvert.metric("culvert_conflicts_total"), 0.0);
}

#[test]
fn the_latest_state_never_goes_backwards() {
    let site = Site::new();
    let _culvert = site.run("all");
    let latest = "SELECT observed_at::time, district, metrics, ST_AsText(geom) FROM culvert.latest";
    site.report(
        "MH-1",
        [r#"{"ts":"2026-03-10T05:00:00Z","water_mm":5,"battery_v":3.5,"lon":10,"lat":53}"#],
    );
    site.expect_readings(1);
    site.report("MH-1", [r#"{"ts":"2026-03-10T07:00:00Z","water_mm":7}"#]);
    site.expect(latest, r#"07:00:00|north|{"water_mm": 7, "battery_v": 3.5}|POINT(10 53)"#);
    site.report("MH-1", [r#"{"ts":"2026-03-10T06:00:00Z","water_mm":6,"battery_v":3.4}"#]);
    site.expect_readings(3);
    site.report(
        "MH-1",
        [r#"{"ts":"2026-03-10T04:00:00Z","water_mm":4,"battery_v":3.6,"lon":9,"lat":52}"#],
    );
    site.expect_readings(4);
    assert_eq!(
        site.sql(latest),
        r#"07:00:00|north|{"water_mm": 7, "battery_v": 3.4}|POINT(10 53)"#
    );

    site.report("MH-1", [r#"{"ts":"2136-01-01T00:00:00Z","water_mm":8}"#, r#"{"water_mm":9}"#]);
    site.expect("SELECT metrics->'water_mm' FROM culvert.latest", "9");
}

fn encoded(received_at: i64, body: Body) -> Vec<u8> {
    let mut bytes = Vec::new();
    avro::encode(
        &Event { source: Source { ingress: "test".into(), received_at: Time(received_at) }, body },
        None,
        &mut bytes,
    );
    bytes
}

fn reading(second: i64, name: &str, value: Value) -> Reading {
    let metrics = [(name, value)].into_iter().collect();
    Reading {
        sensor_id: "MH-1".into(),
        observed_at: Time(second * 1_000_000),
        metrics,
        ..Reading::default()
    }
}

#[test]
fn a_bad_row_costs_only_itself() {
    let site = Site::new();
    let culvert = site.run("all");
    site.sql("ALTER TABLE culvert.observations ADD CONSTRAINT no_floods CHECK ((metrics->>'water_mm')::int <> 7002)");
    let with_nul = encoded(1, Body::Reading(reading(1, "note", "a\0b".into())));
    site.produce("readings", "MH-1", &[b"not Avro".to_vec(), vec![0; 9], with_nul]);
    site.produce("raw", "MH-1", &[b"no headers".to_vec()]);
    site.publish(Backfill::messages(0..10));
    site.await_drained(3_801);
    assert_eq!(site.sql("SELECT count(*) FROM culvert.observations"), "3799");
    assert_eq!(
        site.sql("SELECT code, count(*) FROM culvert.rejects GROUP BY 1 ORDER BY 1"),
        "malformed|3\nrefused_by_database|2"
    );
    let refused = "SELECT convert_from(payload, 'utf8')::json->'metrics'->>'water_mm' FROM culvert.rejects WHERE reason LIKE '%no_floods%'";
    assert_eq!(site.sql(refused), "7002");
    assert_eq!(culvert.metric("culvert_rejects_total"), 5.0);
}

#[test]
fn repairs_replace_and_retract_rows() {
    let site = Site::new();
    let _culvert = site.run("all");
    let readings = [(1, "cm"), (2, "cm")].map(|(second, name)| {
        encoded(second, Body::Reading(reading(second, name, Value::Long(4))))
    });
    site.produce("readings", "MH-1", &readings);
    site.expect_readings(2);
    let replace = Body::Replace(Replace { reading: reading(1, "cover_open", Value::Bool(true)) });
    let retract = Body::Retract(Retract { sensor_id: "MH-1".into(), observed_at: Time(2_000_000) });
    site.produce("readings", "MH-1", &[encoded(1, replace), encoded(2, retract)]);
    site.await_drained(0);
    for table in ["observations", "latest"] {
        let rows = site.sql(&format!("SELECT observed_at::time, metrics FROM culvert.{table}"));
        assert_eq!(rows, r#"00:00:01|{"cover_open": true}"#);
    }
    assert_eq!(site.sql("SELECT count(*) FROM culvert.alerts"), "0");
}

#[test]
fn a_repair_keeps_a_position_however_old() {
    let site = Site::new();
    let _culvert = site.run("all");
    site.report("MH-1", [r#"{"ts":1773100000,"lon":10,"lat":53}"#]);
    site.report("MH-1", (1..=1_100).map(|n| format!(r#"{{"ts":{},"cm":1}}"#, 1_773_100_000 + n)));
    site.expect_readings(1_101);
    let retract = Retract { sensor_id: "MH-1".into(), observed_at: Time(1_773_101_100_000_000) };
    site.produce("readings", "MH-1", &[encoded(1, Body::Retract(retract))]);
    site.expect_readings(1_100);
    assert_eq!(site.sql("SELECT ST_AsText(geom) FROM gis.observations"), "POINT(10 53)");
}

#[test]
fn it_is_not_ready_until_the_write_that_failed_has_been_made() {
    let mut site = Site::new();
    site.configure("kafka.properties.\"fetch.max.bytes\" = \"1000\"");
    site.set("KAFKA__PARTITIONS", "1");
    let culvert = site.run("all");
    site.sql(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
         CREATE TRIGGER no_room BEFORE INSERT ON culvert.observations EXECUTE FUNCTION no_room()",
    );
    site.report("MH-1", [r#"{"water_mm":1}"#]);
    culvert.waits_for("disk_full");
    let failures = || culvert.metric("culvert_faults_total");
    let before = failures();
    crate::support::eventually("five more attempts", || {
        assert!(culvert.get("/readyz").contains("disk_full"));
        failures() >= before + 5.0
    });
    site.sql("DROP TRIGGER no_room ON culvert.observations");
    site.expect_readings(1);
    culvert.ready();
}

#[test]
fn a_backlog_is_written_on_two_connections_or_on_one_if_no_more_are_let_in() {
    let mut site = Site::new();
    site.command("migrate");
    site.sql("ALTER TABLE culvert.observations ADD writer integer DEFAULT pg_backend_pid()");
    let _others = site.run("mqtt-ingress normaliser alerts");
    site.publish(Backfill::messages(Backfill::MINUTES));
    crate::support::eventually("the backlog", || {
        site.record_count("readings") == Backfill::READINGS
    });
    let writers = "SELECT count(DISTINCT writer) FROM culvert.observations";

    let sink = site.run("postgis-sink");
    Backfill::expect_whole(&site);
    assert_eq!(site.sql(writers), "2");
    sink.terminate();

    // Upkeep has the other.
    let role = format!("{}_sink", site.name);
    site.sql(&format!("CREATE ROLE {role} LOGIN CONNECTION LIMIT 2 IN ROLE culvert_writer"));
    site.sql("TRUNCATE culvert.observations, culvert.alerts, culvert.offsets");
    site.set("DATABASE__URL", site.database_url().replace("//culvert@", &format!("//{role}@")));
    let _sink = site.run("postgis-sink");
    Backfill::expect_whole(&site);
    assert_eq!(site.sql(writers), "1");
}

#[test]
fn half_of_a_shared_batch_commits_alone_with_its_own_offsets() {
    let site = Site::new();
    site.command("migrate");
    site.sql(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
         CREATE TRIGGER no_room BEFORE INSERT ON culvert.observations
         FOR EACH ROW WHEN (NEW.sensor_id = 'MH-7') EXECUTE FUNCTION no_room()",
    );
    let _others = site.run("mqtt-ingress normaliser alerts");
    site.publish(Backfill::messages(Backfill::MINUTES));
    crate::support::eventually("the backlog", || {
        site.record_count("readings") == Backfill::READINGS
    });

    let _sink = site.start("postgis-sink");
    site.expect("SELECT count(*) > 0 FROM culvert.observations", "t");
    let is_level = "SELECT sum(next_offset) = (SELECT count(*) FROM culvert.observations)
                    FROM culvert.offsets WHERE topic LIKE '%.readings'";
    assert_eq!(site.sql(is_level), "t");
    site.sql("DROP TRIGGER no_room ON culvert.observations");
    Backfill::expect_whole(&site);
}

#[test]
fn text_and_large_integers_are_stored_as_sent() {
    let site = Site::new();
    let _culvert = site.run("all");
    site.report(
        "x'); DROP TABLE culvert.alerts;--\\井",
        [r#"{"count":9007199254740993,"a\"b":"\t\\N'"}"#],
    );
    site.expect(
        r#"SELECT sensor_id, metrics->>'count', metrics->>'a"b' FROM culvert.observations"#,
        "x'); DROP TABLE culvert.alerts;--\\井|9007199254740993|\t\\N'",
    );
}

#[test]
fn positions_are_stored_in_the_citys_crs_and_agree_with_postgis() {
    let mut site = Site::with(Setup { config: "gis.srid = 25832", ..Setup::DEFAULT });
    let culvert = site.run("all");
    site.report("degrees", [r#"{"lon":9.99,"lat":53.55}"#]);
    site.report("gauss", [r#"{"easting":3565700,"northing":5935850,"crs":"EPSG:31467"}"#]);
    site.report("overseas", [r#"{"lon":151.2,"lat":-33.9}"#]);
    site.expect(
        "SELECT sensor_id, ST_SRID(geom), round(lon), flags->>'position', ST_DWithin(geom, ST_Transform(CASE sensor_id
             WHEN 'gauss' THEN ST_Point(3565700, 5935850, 31467) ELSE ST_Point(9.99, 53.55, 4326) END, 25832), 2)
         FROM culvert.observations ORDER BY 1",
        "degrees|25832|10||t\ngauss|25832|10||t\noverseas||151|outside the area of gis.srid|",
    );
    // Two that some libraries get wrong: by a datum shift, and by axes that run backwards.
    for (crs, x, y) in [(31370, 148_800, 170_600), (5514, -743_000, -1_043_000)] {
        site.report(&format!("in-{crs}"), [format!(r#"{{"x":{x},"y":{y},"crs":{crs}}}"#)]);
        site.expect(&format!("SELECT ST_DWithin(ST_Point(lon, lat, 4326)::geography, ST_Transform(ST_Point({x}, {y}, {crs}), 4326), 2) FROM culvert.observations WHERE sensor_id = 'in-{crs}'"), "t");
    }
    culvert.terminate();

    site.set("GIS__SRID", "4326");
    let mut sink = site.start("postgis-sink");
    assert!(!sink.exit().success());
    assert!(sink.log().contains("gis.srid is 4326, but the database holds EPSG:25832"));

    site.sql("DROP SCHEMA culvert, gis, gis_district CASCADE");
    let _sink = site.start("postgis-sink");
    site.expect(
        "SELECT ST_AsEWKT(geom) FROM culvert.observations WHERE sensor_id = 'overseas'",
        "SRID=4326;POINT(151.2 -33.9)",
    );
}

#[test]
fn a_role_that_may_not_migrate_says_what_to_run() {
    let mut site = Site::new();
    let (owner_url, role) = (site.database_url(), site.name.clone());
    site.administer(&format!("CREATE ROLE {role} LOGIN"));
    site.set("DATABASE__URL", owner_url.replace("culvert@", &format!("{role}:hunter2@")));
    let checked = site.culvert().arg("check").output().unwrap();
    assert!(String::from_utf8(checked.stdout).unwrap().contains("Run `culvert migrate`"));
    assert!(!checked.status.success());
    let culvert = site.start("all");
    culvert.waits_for("Run `culvert migrate`");

    let migrate =
        || output_of(site.culvert().arg("migrate").env("CULVERT_DATABASE__URL", &owner_url));
    assert!(!migrate().contains("(0 applied)"));
    assert!(migrate().contains("(0 applied)"));
    site.sql(&format!("GRANT culvert_writer TO {role}"));
    let culvert = culvert.ready();
    site.report("MH-1", ["1"]);
    site.expect_readings(1);
    assert!(!culvert.log().contains("hunter2"));
}
