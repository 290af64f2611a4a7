use culvert_decode::{Route, shipped_profiles};

use crate::Bench;

#[test]
fn a_metric_is_renamed_converted_or_flagged() {
    for (rule, sent, expected) in [
        ("mode = { from = 'X' }", r#""eco""#, r#"mode="eco""#),
        ("water_mm = { from = 'x', unit = 'M' }", "1.42", "water_mm=1420"),
        ("water_mm = { from = 'x', unit = 'm' }", r#""14,5 cm""#, "water_mm=145"),
        ("water_mm = { from = 'x' }", r#""1,250 mm""#, r#"!water_mm=unreadable: "1,250 mm""#),
        ("water_mm = { from = 'x' }", r#""3 V""#, r#"!water_mm=wrong_unit: "3 V""#),
        ("temp_c = { from = 'x', unit = '°F' }", "50", "temp_c=10"),
        ("battery_v = { from = 'x', unit = 'mV' }", "3610", "battery_v=3.61"),
        ("battery_v = { from = 'x' }", r#""3.1(low battery)""#, "battery_v=3.1"),
        ("battery_pct = { from = 'x' }", "false", "!battery_pct=unreadable: false"),
        ("level = { from = ['y', 'x'], scale = 0.1, offset = -4 }", "43", "level=0.3"),
        ("x = { min = 0 }", "9007199254740993", "x=9007199254740993"),
        ("x = { min = 0, max = 10 }", "11", "!x=out_of_range: 11"),
        (
            "water_mm = { from = 'x', unit = 'cm', sentinels = [-999] }",
            r#""-999.0""#,
            "!water_mm=no_reading: -999.0",
        ),
        (
            "cover_open = { from = 'x', values = { up = true, 0 = false } }",
            r#""UP""#,
            "cover_open=true",
        ),
        (
            "cover_open = { from = 'x', values = { up = true, 0 = false } }",
            "2",
            "!cover_open=unreadable: 2",
        ),
    ] {
        let summary = Bench::with(&format!("mapping.metrics.{rule}"))
            .summary(format!(r#"{{"a":1,"x":{sent}}}"#));
        assert_eq!(summary, format!("MH-1 12:00:00 a=1 {expected}"), "{rule}");
    }
}

#[test]
fn id_time_and_position_come_from_levels_or_paths() {
    let mut levels = Bench::route(
        "filter = 'at/{unit}/{when}/{e}/{n}/{metric}'\nmapping = { sensor_id = '{unit}', time = '{when}', x = '{e}', y = '{n}' }",
    );
    assert_eq!(
        levels.summary_on("at/U/1781953200/9/53/flow", "4"),
        "U 11:00:00 flow=4 @9.000,53.000"
    );

    let mut paths = Bench::with(
        "mapping = { sensor_id = '$.head.ids[1]', time = 'at', lon = \"$['p'].e\", lat = 'p.n', crs = 25832, required = ['a'] }",
    );
    let head = r#""head":{"ids":[null,"1.50"]}"#;
    assert_eq!(
        paths.summary(format!(
            r#"{{{head},"at":1781953200,"ts":1781949600,"p":{{"e":500000,"n":"5872270"}},"a":1}}"#
        )),
        "1.50 11:00:00 a=1 ts=1781949600 @9.000,53.000"
    );
    assert_eq!(
        paths.summary(format!(r#"{{{head},"log":[{{"at":1781953200,"a":1}}]}}"#)),
        "1.50 11:00:00 a=1"
    );
    assert_eq!(paths.summary(format!(r#"{{{head},"b":1}}"#)), "incomplete: `a` is required");
    assert_eq!(paths.summary(r#"{"a":1}"#), "incomplete: there is no sensor id at `head.ids.1`");
}

#[test]
fn a_gateways_batch_is_not_merged_into_one_sensor() {
    let batch =
        r#"[{"device_id":"A","ts":1781953200,"a":1},{"device_id":"B","ts":1781953200,"a":2}]"#;
    assert!(
        Bench::with("").summary(batch).starts_with("ambiguous: `device_id` names several devices")
    );
    assert_eq!(
        Bench::with("mapping.sensor_id = 'device_id'").summary(batch),
        "A 11:00:00 a=1\nB 11:00:00 a=2"
    );
}

#[test]
fn shipped_profiles_read_their_makers_fields() {
    for (profile, payload, expected) in [
        (
            "milesight-tilt",
            r#"{"battery":90,"angle_x":30,"angle_z":-60}"#,
            "angle_x=30 angle_z=-60 battery_pct=90 tilt_deg=30",
        ),
        (
            "milesight-level",
            r#"{"distance":1200,"temperature":0,"position":"tilt"}"#,
            "cover_open=true distance_mm=1200 temp_c=0",
        ),
        (
            "milesight-level",
            r#"{"distance":65533,"tilt":"normal"}"#,
            "cover_open=false !distance_mm=no_target: 65533",
        ),
        ("milesight-level", r#"{"distance":-1}"#, "!distance_mm=failed: -1"),
        ("milesight-depth", r#"{"depth":42}"#, "water_mm=420"),
        (
            "dragino-distance",
            r#"{"Bat":"3.342 V","Distance":"1268 mm","TempC_DS18B20":"327.60"}"#,
            "battery_v=3.342 distance_mm=1268 !temp_c=no_sensor: 327.6",
        ),
        ("dragino-distance", r#"{"Distance":250}"#, "!distance_mm=blind_zone: 250"),
        ("dragino-distance", r#"{"Distance":"0 mm"}"#, r#"!distance_mm=no_sensor: "0 mm""#),
        ("dragino-distance-45", r#"{"Distance":250}"#, "distance_mm=250"),
        ("dragino-door", r#"{"BAT_V":3.1,"DOOR_OPEN_STATUS":1}"#, "battery_v=3.1 cover_open=true"),
        ("dragino-door", r#"{"DOOR_OPEN_STATUS":"CLOSE"}"#, "cover_open=false"),
        (
            "dingtek-cover",
            r#"{"level":"900 mm","motion":true,"battery":false,"angle":"-27 °","temperature":"11 ℃"}"#,
            "battery_low=false cover_open=true distance_mm=900 temp_c=11 tilt_deg=27",
        ),
    ] {
        let mut bench = Bench::with(&format!("profile = '{profile}'"));
        assert_eq!(bench.summary(payload), format!("MH-1 12:00:00 {expected}"), "{profile}");
        assert_eq!(bench.reading(payload).profile.as_deref(), Some(profile));
    }
    let mut changed = Bench::with(
        "profile = 'milesight-level'\nmapping.metrics.distance_mm = { from = 'distance', unit = 'm' }",
    );
    assert_eq!(
        changed.summary(r#"{"distance":1.2,"battery":9}"#),
        "MH-1 12:00:00 battery_pct=9 distance_mm=1200"
    );
}

#[test]
fn a_mapping_that_cannot_work_is_refused() {
    for (settings, expected) in [
        ("mapping.metrics.water_mm.unit = 'cubits'", "unknown unit"),
        ("mapping.metrics.water.unit = 'cm'", "end its name in the unit of length"),
        ("mapping.metrics.battery_pct.unit = 'V'", "end its name in the unit of voltage"),
        ("mapping.metrics.a = { min = 2, max = 1 }", "min is above max"),
        ("mapping.time = '$..ts'", "only names and indexes"),
        ("mapping.time = '{when}'", "{when} is no level"),
        ("mapping.x = 'e'", "both x and y"),
        ("mapping.time_zone = 'Mars/Olympus'", "Mars/Olympus"),
        ("profile = 'acme'", "there is no profile \"acme\"; use one of dingtek-cover"),
        ("rebirth = true", "only for Sparkplug"),
    ] {
        let route = toml::from_str::<Route>(&format!("filter = 'a'\n{settings}"))
            .map_err(|error| error.to_string());
        let refusal =
            route.and_then(|route| route.mappings(&shipped_profiles()).map(drop)).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}
