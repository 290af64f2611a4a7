use culvert_decode::Format;
use culvert_model::TimeSource;

use crate::Bench;

const TTN: &str = "v3/app@city/devices/lid/up";

fn ttn(event: &str) -> String {
    format!(
        r#"{{"end_device_ids":{{"device_id":"lid","dev_eui":"00E1"}},"received_at":"2026-06-20T11:00:01Z",{event}}}"#
    )
}

fn uplink(members: &str) -> String {
    ttn(&format!(r#""uplink_message":{{"received_at":"2026-06-20T11:00:00Z",{members}}}"#))
}

#[test]
fn the_things_stack() {
    let gateways = r#""rx_metadata":[{"gateway_ids":{"gateway_id":"near"},"rssi":-80,"snr":9.5,"location":{"latitude":1,"longitude":1}},
        {"gateway_ids":{"gateway_id":"far"},"rssi":-110,"snr":-3}]"#;
    let registered =
        r#""locations":{"frm-payload":{"latitude":2,"longitude":2},"user":{"latitude":51.5}}"#;
    for (message, expected) in [
        (
            uplink(&format!(r#""f_cnt":9,"decoded_payload":{{"a":0}},{gateways}"#)),
            r#"lid 11:00:00 a=0 frame_count=9 gateway_id="near" rssi_dbm=-80 snr_db=9.5"#,
        ),
        (
            uplink(&format!(r#""decoded_payload":{{"a":1,"lat":0,"lon":0}},{registered}"#)),
            "lid 11:00:00 a=1 frame_count=0 @0.000,51.500",
        ),
        (
            uplink(&format!(r#""decoded_payload":{{"lat":53,"lon":9}},{registered}"#)),
            "lid 11:00:00 frame_count=0 @9.000,53.000",
        ),
        (
            uplink(r#""decoded_payload":{"timestamp":1781949600}"#),
            "lid 11:00:00 frame_count=0 timestamp=1781949600",
        ),
        (
            uplink(r#""decoded_payload":{"history":[{"timestamp":1781949600,"a":1}]}"#),
            "lid 10:00:00 a=1",
        ),
        (
            uplink(r#""decoded_payload":{"a":2,"history":[{"timestamp":1781949600,"a":1}]}"#),
            "lid 10:00:00 a=1\nlid 11:00:00 a=2 frame_count=0",
        ),
        (
            ttn(r#""simulated":true,"uplink_message":{"decoded_payload":{"a":1}}"#),
            "lid 11:00:01 a=1 frame_count=0 !uplink=simulated",
        ),
        (
            ttn(r#""location_solved":{"location":{"latitude":53,"longitude":9}}"#),
            "lid 11:00:01 @9.000,53.000",
        ),
        (
            uplink(r#""f_port":2,"frm_payload":"AQ==""#),
            "incomplete: the uplink has bytes but no decoded payload; give the device an uplink payload formatter",
        ),
        (uplink(r#""f_cnt":4"#), "ignored: no application payload"),
        (ttn(r#""join_accept":{}"#), "ignored: a join"),
        (
            ttn(r#""uplink_normalized":{"normalized_payload":{"a":1}}"#),
            "ignored: a copy of an uplink",
        ),
        (ttn(r#""downlink_queued":{}"#), "ignored: not an uplink"),
        (
            r#"{"dev_id":"lid"}"#.to_owned(),
            "malformed: not from The Things Stack v3: `end_device_ids` is missing",
        ),
    ] {
        assert_eq!(Bench::of(Format::Ttn).summary_on(TTN, &message), expected, "{message}");
    }
}

#[test]
fn a_mapping_can_name_the_device_by_its_eui_in_every_event() {
    let mut bench = Bench::route(
        "format = 'ttn'\nmapping = { sensor_id = '$.end_device_ids.dev_eui', required = ['a'] }",
    );
    let reading = &bench.on(TTN, uplink(r#""decoded_payload":{"a":1}"#)).unwrap().readings[0];
    assert_eq!((reading.sensor_id.as_str(), reading.time_source), ("00E1", TimeSource::Network));
    assert_eq!(bench.on(TTN, ttn(r#""join_accept":{}"#)).unwrap().presence[0].sensor_id, "00E1");
    let solved = ttn(r#""location_solved":{"location":{"latitude":53,"longitude":9}}"#);
    assert_eq!(bench.summary_on(TTN, solved), "00E1 11:00:01 @9.000,53.000");
}

#[test]
fn chirpstack() {
    for (kind, members, expected) in [
        (
            "up",
            r#""fCnt":3,"object":{"a":"1.50"},"rxInfo":[{"gatewayId":"0012","rssi":-90,"snr":1}]"#,
            r#"00e1 11:00:00 a=1.5 frame_count=3 gateway_id="0012" rssi_dbm=-90 snr_db=1"#,
        ),
        ("up", r#""fPort":0,"data":"","object":{}"#, "ignored: no application payload"),
        ("up", r#""fPort":2,"data":"AQ==","object":null"#, "incomplete: the uplink has bytes"),
        (
            "status",
            r#""margin":7,"batteryLevel":50.5"#,
            "00e1 11:00:00 batteryLevel=50.5 battery_pct=50.5 margin=7",
        ),
        (
            "status",
            r#""margin":7,"externalPowerSource":true,"batteryLevel":0"#,
            "00e1 11:00:00 externalPowerSource=true margin=7",
        ),
        ("location", r#""location":{"latitude":53,"longitude":9}"#, "00e1 11:00:00 @9.000,53.000"),
        ("join", r#""devAddr":"01""#, "ignored: a join"),
        ("log", r#""level":"ERROR""#, "ignored: not an uplink"),
    ] {
        let event = format!(
            r#"{{"time":"2026-06-20T11:00:00+00:00","deviceInfo":{{"devEui":"00e1"}},{members}}}"#
        );
        let summary = Bench::of(Format::Chirpstack)
            .summary_on(&format!("application/1/device/00e1/event/{kind}"), event);
        assert!(
            summary == expected
                || (expected.starts_with("incomplete") && summary.starts_with(expected)),
            "{summary}"
        );
    }
}

#[test]
fn each_device_gets_the_profile_that_matches_its_id_or_model() {
    let mut bench = Bench::route(
        "format = 'ttn'\nprofile = 'dingtek-cover'
         devices = [{ match = 'EM4*', profile = 'milesight-level' }, { match = 'l?d', profile = 'Dragino-Distance' }]",
    );
    let payload = r#""decoded_payload":{"battery":1,"Bat":3}"#;
    let mut summary = |message: String| bench.summary_on(TTN, message);
    assert_eq!(
        summary(uplink(&format!(r#"{payload},"version_ids":{{"model_id":"em400-mud"}}"#))),
        "lid 11:00:00 Bat=3 battery_pct=1 frame_count=0"
    );
    assert_eq!(summary(uplink(payload)), "lid 11:00:00 battery=1 battery_v=3 frame_count=0");
    assert_eq!(
        summary(uplink(payload).replace("lid", "other")),
        "other 11:00:00 Bat=3 battery_low=true frame_count=0"
    );
}
