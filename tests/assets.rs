//! Assets and installations, as the map layers show them.

use std::process::Command;

use crate::support::{Backfill, Setup, Site, eventually, output_of, stack};

const IN_UTM: Setup = Setup { config: "gis.srid = 25832", ..Setup::DEFAULT };

const LIST: &str = "id;easting;northing;district;depth_m;DevEUI;sensor_height_m
MH-1;586700,5;6135300,25;north;3;;
MH-2;586800;6135300;south;2,5;A8-40-41-00-00-00-00-0F;2,4
MH-3;586900;6135300;north;;;
";

fn ago(minutes: i64) -> i64 {
    culvert_runtime::clock::now().0 / 1_000_000 - 60 * minutes
}

#[test]
fn an_import_is_tried_then_made_then_repeated_with_no_service_running() {
    let site = Site::with(IN_UTM);
    assert!(
        site.import(LIST, "--dry-run")
            .contains("add asset MH-2: depth_mm 2500.0, district \"south\"")
    );
    assert_eq!(site.command("assets list"), "");

    assert!(site.import(LIST, "").contains("assets: 3, devices: 1"));
    let status = "SELECT id, asset_id, state, ST_AsEWKT(geom), round(latitude::numeric, 3) FROM gis.asset_status ORDER BY id LIMIT 1";
    assert_eq!(site.sql(status), "1|MH-1|no_data|SRID=25832;POINT(586700.5 6135300.25)|55.356");
    assert!(site.import(LIST, "").contains("assets: 0, devices: 0"));
    let changed = site.import(&LIST.replace("north;3", "west;3"), "--dry-run");
    assert!(changed.contains("change asset MH-1: district \"north\" -> \"west\"\n"), "{changed}");

    std::fs::write(site.path("bad.csv"), format!("{LIST}MH-4;586950;6135300\nMH-5;6135300;586950"))
        .unwrap();
    let refused =
        site.culvert().args(["assets", "import", "bad.csv", "--crs", "25832"]).output().unwrap();
    assert!(
        !refused.status.success()
            && String::from_utf8_lossy(&refused.stderr)
                .contains("row 6: (6135300, 586950) has its axes swapped")
    );
    assert_eq!(site.sql("SELECT count(*) FROM culvert.assets"), "3");

    site.sql(r#"CREATE TABLE "City's nodes" AS SELECT 'N-1' AS node_id, 1.125 AS depth_m, ST_Transform(ST_Point(10.4, 55.4, 4326), 25833) AS shape"#);
    output_of(site.culvert().args(["assets", "import", "--table", r#""City's nodes""#]));
    let from_table = "SELECT key, depth_mm, survey_epsg, ST_DWithin(geom, ST_Transform(ST_Point(10.4, 55.4, 4326), 25832), 0.01)
                      FROM culvert.assets WHERE asset_id = 'N-1'";
    assert_eq!(site.sql(from_table), "4|1125|25833|t");
}

#[test]
fn history_follows_late_paperwork_and_a_lost_database_gets_it_all_back() {
    let site = Site::with(IN_UTM);
    let culvert = site.run("all");
    let distance = |minutes, mm| format!(r#"{{"ts":{},"distance_mm":{mm}}}"#, ago(minutes));
    site.report("A84041000000000F", [distance(50, 2000), distance(30, 1900), distance(10, 1800)]);
    site.report("MH-1", [format!(r#"{{"ts":{},"water_mm":100}}"#, ago(3 * 60))]);
    site.expect_readings(4);
    assert_eq!(site.command("assets unassigned --json").lines().count(), 2);

    site.import(LIST, "");
    assert_eq!(site.command("assets unassigned"), "");
    let readings = "SELECT asset_id, district, water_mm, freeboard_mm FROM gis.observations ORDER BY observed_at";
    assert_eq!(
        site.sql(readings),
        "MH-1|north|100|2900\nMH-2|south|400|2100\nMH-2|south|500|2000\nMH-2|south|600|1900"
    );
    let status = "SELECT id, asset_id, state, water_mm FROM gis.asset_status ORDER BY id";
    assert_eq!(site.sql(status), "1|MH-1|silent|100\n2|MH-2|ok|600\n3|MH-3|no_data|");

    site.command("assets move a84041000000000f --to MH-3 --at 40m --height-mm 2000");
    site.command("assets retire MH-1 --at 1h");
    site.command("assets rezero MH-3 --at 20m");
    let after = [
        "MH-1|north|100|2900\nMH-2|south|400|2100\nMH-3|north|100|\nMH-3|north|200|",
        "2|MH-2|no_data|\n3|MH-3|ok|200",
    ];
    assert_eq!([readings, status].map(|sql| site.sql(sql)), after);

    site.sql("DROP SCHEMA culvert, gis, gis_district CASCADE");
    culvert.waits_for("the schema");
    site.command("migrate");
    site.expect(readings, after[0]);
    site.expect(status, after[1]);
    assert_eq!(site.sql("SELECT count(rezeroed_at) FROM culvert.installations"), "1");
}

#[test]
fn rust_and_sql_fold_the_same_device_ids() {
    let site = Site::new();
    site.command("migrate");
    for id in [
        "A84041000000000F",
        "a8:40:41:00:00:00:00:0F",
        "A8 40-4100000000 0f",
        "A84041000000000",
        "A84041000000000F0F",
        "A84041000000000F:",
        "A:84041000000000F",
        "MH-1",
    ] {
        assert_eq!(
            site.sql(&format!("SELECT culvert.device_id('{id}')")),
            culvert_model::device_id(id)
        );
    }
}

#[test]
fn the_alarms_of_an_asset_with_no_district_have_that_of_its_topic() {
    let site = Site::with(IN_UTM);
    let _culvert = site.run("all");
    site.import("id;easting;northing\nMH-1;586700;6135300\nMH-2;586800;6135300\n", "");
    let lifted = |minutes| [format!(r#"{{"ts":{},"cover_open":true}}"#, ago(minutes))];
    site.report("MH-1", lifted(10));
    let alarms = "SELECT asset_id, district, state FROM gis.alarm_history ORDER BY 1";
    site.expect(alarms, "MH-1|north|unacknowledged");

    site.command("alerts maintenance --district north --for 1h");
    site.report("MH-2", [r#"{"cover_open":true}"#]);
    site.expect(alarms, "MH-1|north|unacknowledged\nMH-2|north|suppressed");
    assert_eq!(site.sql("SELECT alarm_count FROM gis.asset_status ORDER BY asset_id"), "1\n0");
}

/// Every layer has rows, in both districts.
fn populated() -> Site {
    let site = Site::with(IN_UTM);
    let _culvert = site.run("all");
    site.import(LIST, "");
    for cover in ["MH-1", "A84041000000000F"] {
        let mark = if cover == "MH-1" { 111 } else { 777_777 };
        site.report(
            cover,
            (0..90).map(|minute| {
                format!(
                    r#"{{"ts":{},"temp_c":{mark},"cover_open":true,"battery_v":2.5}}"#,
                    ago(100 - minute)
                )
            }),
        );
    }
    site.expect_readings(180);
    site.await_drained(180);
    site.expect("SELECT count(*) FROM gis.maintenance_due", "2");
    site
}

#[test]
fn layers_have_an_integer_key_a_typed_point_and_plain_columns() {
    let site = populated();
    let layers = site.sql("SELECT f_table_name FROM geometry_columns WHERE f_table_schema = 'gis' AND (type, srid) = ('POINT', 25832) ORDER BY 1");
    assert_eq!(
        layers,
        "active_alarms\nalarm_history\nasset_status\nhourly_values\nmaintenance_due\nobservations"
    );
    for layer in layers.lines() {
        let sound = format!(
            "SELECT count(*) > 0, count(DISTINCT id) = count(*), min(id) > 0, count(latitude + longitude) = count(geom) FROM gis.{layer}"
        );
        assert_eq!(site.sql(&sound), "t|t|t|t", "{layer}");
    }
    let types = "SELECT DISTINCT udt_name FROM information_schema.columns WHERE table_schema = 'gis' ORDER BY 1";
    assert_eq!(site.sql(types), "float8\ngeometry\nint4\nint8\ntext\ntimestamptz");
    assert_eq!(site.sql("SELECT count(*) FROM public.layer_styles WHERE f_table_name = 'asset_status' AND useasdefault"), "2");
}

#[test]
#[ignore = "needs GDAL and QGIS: make test-clients"]
fn gdal_and_qgis_open_every_layer() {
    let site = populated();
    let script = format!("{}/../gis_clients.py", stack("SCRIPTS"));
    let map = concat!(env!("CARGO_TARGET_TMPDIR"), "/asset_status.png");
    println!(
        "{}",
        output_of(Command::new("/usr/bin/python3").args([
            &script,
            &site.database_url(),
            "25832",
            map
        ]))
    );
}

#[test]
fn a_north_reader_sees_nothing_of_the_south_through_any_relation() {
    let site = populated();
    site.command("assets move A84041000000000F --to MH-3 --at 1s");
    let north = format!("{}_north", site.name);
    site.sql(&format!("CREATE ROLE {north} IN ROLE culvert_district_reader; INSERT INTO culvert.district_readers VALUES ('{north}', 'north')"));
    let relations = site.sql(&format!(
        "SELECT c.oid::regclass FROM pg_class c WHERE relkind IN ('r', 'v', 'm', 'p') AND has_table_privilege('{north}', c.oid, 'SELECT')
           AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema') AND relnamespace::regnamespace::text NOT LIKE '%timescale%'
           AND relname <> 'spatial_ref_sys'"
    ));
    // A function that claims to cost nothing is run first, unless the view is a barrier.
    let spy = "CREATE FUNCTION pg_temp.spy(seen text) RETURNS boolean COST 0.0000001 LANGUAGE plpgsql AS $$
               BEGIN IF seen ~ 'south|MH-2|777777' THEN RAISE 'saw %', seen; END IF; RETURN true; END $$";
    for relation in relations.lines() {
        let rows = site.sql(&format!(
            "SET ROLE {north}; {spy}; SELECT count(*) FROM {relation} r WHERE pg_temp.spy(r::text)"
        ));
        assert!(rows != "0" || !relation.starts_with("gis_district"), "{relation}");
    }
    assert_eq!(
        relations.lines().filter(|relation| relation.starts_with("gis_district.")).count(),
        6
    );

    let as_reader = |sql: &str| site.sql(&format!("SET ROLE culvert_reader; {sql}"));
    assert_eq!(as_reader("SELECT count(DISTINCT district) FROM gis.observations"), "2");
    assert_eq!(as_reader("SELECT sum(count) FROM culvert.daily WHERE metric = 'temp_c'"), "180");
    let tables = "SELECT count(*) FROM pg_class WHERE relnamespace = 'culvert'::regnamespace AND relkind IN ('r', 'p') AND has_table_privilege(oid, 'SELECT')";
    assert_eq!(as_reader(tables), "0");
}

#[test]
fn maps_are_told_of_changes_at_most_once_a_second() {
    let site = Site::new();
    let _sinks = (site.run("all"), site.run("postgis-sink"));
    let notices = site.listen("qgis");
    let count = || notices.lock().unwrap().len();
    let started_at = std::time::Instant::now();
    Backfill::publish_during(&site, || {});
    Backfill::expect_whole(&site);
    eventually("a notice after the last row", || {
        site.sql("SELECT notified_at > (SELECT max(marked_at) FROM culvert.stale_hours) FROM culvert.housekeeping") != "f"
    });
    assert!(
        (1..=1 + started_at.elapsed().as_secs() as usize).contains(&count()),
        "{} notices",
        count()
    );
    eventually("them to stop", || {
        let before = count();
        std::thread::sleep(std::time::Duration::from_secs(3));
        count() == before
    });
}
