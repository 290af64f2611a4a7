use culvert_model::{Installation, Position, Reading};

use crate::{City, minutely, reading};

#[test]
fn a_weak_signal_is_an_average_and_not_a_faded_frame() {
    let mut city = City::default();
    city.report("rssi_dbm", minutely(0, [-105.0, -130.0, -104.0, -131.0, -106.0, 0.0, -105.0]));
    assert_eq!(city.published, 0);
    city.report("rssi_dbm", minutely(10, [[-126.0; 20], [-118.0; 20], [-100.0; 20]].concat()));
    assert!(matches!(city.intervals("weak_signal")[..], [(600..=1_200, Some(3_000..=3_180))]));
}

fn fix(city: &mut City, second: i64, metres_north: f64) {
    let position =
        Some(Position { lon: 10.0, lat: 53.0 + metres_north / 111_195.0, projected: None });
    city.see(Reading { position, ..reading("A", second, &[]) });
}

#[test]
fn a_sensor_that_leaves_its_asset_or_its_first_place_is_fenced() {
    for is_registered in [true, false] {
        let mut city = City::default();
        if is_registered {
            city.install("A", None, Installation::default());
        }
        for (second, metres) in
            (0..).zip([5.0, -20.0, 30.0, 400.0, 10.0, 300.0, 320.0, 130.0, 20.0, 5_000.0])
        {
            fix(&mut city, second, metres);
        }
        assert_eq!(city.intervals("geofence"), [(5, Some(8)), (9, None)]);
    }
}

#[test]
fn a_sensor_that_leaves_the_area_is_fenced() {
    let mut city =
        City::with("area = [[9.9, 52.9], [10.1, 52.9], [10, 53.1]]\nthresholds.geofence_m = 0");
    (0..)
        .zip([0.0, 9_000.0, -9_000.0, 12_000.0, 13_000.0, 0.0])
        .for_each(|(second, metres)| fix(&mut city, second, metres));
    assert_eq!(city.intervals("geofence"), [(3, Some(5))]);
}
