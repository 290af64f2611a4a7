use culvert_decode::Format;

use crate::Bench;

#[test]
fn features_become_readings() {
    let point = r#""geometry":{"type":"Point","coordinates":[9,53,4]}"#;
    let metres = r#""geometry":{"type":"Point","coordinates":[500000,5872270]}"#;
    let crs = r#""crs":{"type":"name","properties":{"name":"urn:ogc:def:crs:EPSG::25832"}}"#;
    let feature = |members: &str| {
        format!(
            r#"{{"type":"Feature",{members},"properties":{{"time":"2026-06-20T11:00:00Z","a":1}}}}"#
        )
    };
    let collection = |members: &str, features: [String; 2]| {
        format!(r#"{{"type":"FeatureCollection",{members},"features":[{}]}}"#, features.join(","))
    };
    for (payload, expected) in [
        (feature(point), "MH-1 11:00:00 a=1 @9.000,53.000"),
        (feature(&format!("{crs},{metres}")), "MH-1 11:00:00 a=1 @9.000,53.000"),
        (
            feature(metres),
            "MH-1 11:00:00 a=1 !position=(500000, 5872270) is outside the area of EPSG:4326",
        ),
        (feature(r#""geometry":null"#), "MH-1 11:00:00 a=1"),
        (
            feature(r#""geometry":{"type":"LineString","coordinates":[[9,53],[9,54]]}"#),
            "MH-1 11:00:00 a=1 !position=the geometry is not a point",
        ),
        (
            collection(crs, [feature(&format!(r#""id":7,{metres}"#)), feature(r#""id":"B""#)]),
            "7 11:00:00 a=1 @9.000,53.000\nB 11:00:00 a=1",
        ),
        (r#"{"type":"Point","coordinates":[9,53]}"#.to_owned(), "MH-1 12:00:00 @9.000,53.000"),
        (r#"{"a":1}"#.to_owned(), "malformed: `type` is not Feature, FeatureCollection or Point"),
    ] {
        assert_eq!(Bench::of(Format::Geojson).summary(&payload), expected, "{payload}");
    }
}
