//! `geofence`: a sensor that has left its place, or the area.

use culvert_model::{AlertKind, Position, Time};
use serde::{Deserialize, Serialize};

use crate::span::{Latch, Outlet, numbers};

/// Fixes in a row that show where a sensor with no asset belongs.
const FIXES_AT_HOME: i32 = 3;

/// One fix can be wrong by a street, but not by this many radii.
const SURELY_AWAY: f64 = 10.0;

pub(crate) struct Fence<'a> {
    pub(crate) asset: Option<(f64, f64)>,
    pub(crate) radius_m: f64,
    pub(crate) area: &'a [(f64, f64)],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Geofence {
    newest: Option<Time>,
    home_lon: f64,
    home_lat: f64,
    fixes_at_home: i32,
    away_since: Option<Time>,
    pub(crate) away: Latch,
}

impl Geofence {
    pub(crate) fn judge(
        &mut self,
        at: Time,
        Position { lon, lat, .. }: Position,
        fence: &Fence<'_>,
        outlet: &mut Outlet<'_>,
    ) {
        if self.newest >= Some(at) {
            return;
        }
        self.newest = Some(at);
        let from = |place| Position::metres_between(place, (lon, lat));
        if self.fixes_at_home < FIXES_AT_HOME {
            if from((self.home_lon, self.home_lat)) > fence.radius_m {
                (self.home_lon, self.home_lat, self.fixes_at_home) = (lon, lat, 0);
            }
            self.fixes_at_home += 1;
        }
        let home = fence
            .asset
            .or((self.fixes_at_home == FIXES_AT_HOME).then_some((self.home_lon, self.home_lat)));
        let distance = home.filter(|_| fence.radius_m > 0.0).map(from);
        let radii = distance.map_or(0.0, |metres| metres / fence.radius_m);
        let has_left_area = !fence.area.is_empty() && !contains(fence.area, lon, lat);
        if radii > 1.0 || has_left_area {
            let since = *self.away_since.get_or_insert(at);
            if since < at || radii > SURELY_AWAY {
                let evidence = || {
                    numbers([
                        ("lon", Some(lon)),
                        ("lat", Some(lat)),
                        ("distance_m", distance.map(f64::round)),
                    ])
                };
                self.away.raise(AlertKind::Geofence, since, evidence, outlet);
            }
        } else {
            self.away_since = None;
            if radii < 0.7 {
                self.away.clear(AlertKind::Geofence, at, outlet);
            }
        }
    }
}

/// A line due east from inside crosses the edge an odd number of times.
fn contains(polygon: &[(f64, f64)], lon: f64, lat: f64) -> bool {
    let edges = polygon.iter().zip(polygon.iter().cycle().skip(1));
    let crosses = |(a, b): &(&(f64, f64), &(f64, f64))| {
        (a.1 > lat) != (b.1 > lat) && lon < a.0 + (b.0 - a.0) * (lat - a.1) / (b.1 - a.1)
    };
    edges.filter(crosses).count() % 2 == 1
}
