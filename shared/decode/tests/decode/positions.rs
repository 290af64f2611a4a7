use culvert_decode::{Format, Projector};
use culvert_model::Point;
use proptest::prelude::*;

use crate::{Bench, seeded};

#[test]
fn the_usual_spellings_give_one_position() {
    for members in [
        r#""lat":53,"lon":9"#,
        r#""Latitude":"53,000","LNG":"9.0""#,
        r#""lat":"53.0N","long":"9.0° E""#,
        r#""location":{"latitude":53,"longitude":9}"#,
        r#""geometry":{"type":"Point","coordinates":[9,53,12]}"#,
        r#""easting":500000,"northing":5872270,"crs":"urn:ogc:def:crs:EPSG::25832""#,
        r#""position":{"x":500000,"y":5872270},"srid":25832"#,
        r#""lon":9,"lat":53,"epsg":25832"#,
        r#""lon":9.001,"lat":53.0015,"epsg":4314"#,
        r#""data":{"lon":9,"lat":53}"#,
    ] {
        assert_eq!(
            Bench::of(Format::Json).summary(format!(r#"{{{members},"a":1}}"#)),
            "MH-1 12:00:00 a=1 @9.000,53.000",
            "{members}"
        );
    }
    assert_eq!(
        Bench::with("mapping.crs = 25832").summary(r#"{"x":500000,"y":5872270}"#),
        "MH-1 12:00:00 @9.000,53.000"
    );
}

#[test]
fn no_position_is_guessed_and_the_reading_is_kept() {
    for (members, rest) in [
        (r#""lat":0,"lon":0.0"#, "!position=no fix"),
        (
            r#""lat":5300.1,"lon":900.2"#,
            "!position=(900.2, 5300.1) is outside the area of EPSG:4326",
        ),
        (r#""x":0.1,"y":0.2"#, "x=0.1 y=0.2"),
        (r#""x":9,"y":53,"crs":27700"#, "!position=(9, 53) looks like degrees, not EPSG:27700"),
        (
            r#""x":5872270,"y":500000,"crs":25832"#,
            "!position=(5872270, 500000) is outside the area of EPSG:25832",
        ),
        (
            r#""x":500,"y":500,"crs":1"#,
            "!position=EPSG:1 is not a geographic or projected CRS that PROJ knows",
        ),
    ] {
        assert_eq!(
            Bench::of(Format::Json).summary(format!(r#"{{{members},"a":1}}"#)),
            format!("MH-1 12:00:00 a=1 {rest}")
        );
    }
}

#[test]
fn a_crs_has_a_margin_and_may_cross_the_antimeridian() {
    assert!(Projector::new(25832).unwrap().project(15.1, 55.1).is_some());
    assert!(Projector::new(25832).unwrap().project(55.1, 15.1).is_none());
    let mut fiji = Projector::new(3460).unwrap();
    assert!(fiji.project(178.4, -18.1).is_some() && fiji.project(-179.9, -16.8).is_some());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, ..seeded() })]

    #[test]
    fn web_mercator_agrees_with_its_formula(lon in -179.0..179.0f64, lat in 1.0..80.0f64) {
        let Point { x, y, .. } = Projector::new(3857).unwrap().project(lon, lat).unwrap();
        let radius = 6_378_137.0;
        prop_assert!((x - radius * lon.to_radians()).hypot(y - radius * lat.to_radians().tan().asinh()) < 1e-3);
        let back = Projector::new(4326).unwrap().locate(Point { epsg: 3857, x, y }).unwrap();
        prop_assert!((back.lon - lon).hypot(back.lat - lat) < 1e-9);
    }
}
