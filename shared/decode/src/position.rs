//! The usual spellings of a position in a JSON object.

use culvert_model::Point;

use crate::crs::Epsg;
use crate::fields::Taken;
use crate::json::Json;
use crate::number::decimal;
use crate::roles::{Role, Roles};

/// A point as the message gave it, or why it gave none that can be used.
pub(crate) type Reported = Result<Fix, String>;

#[derive(Clone, Copy)]
pub(crate) struct Fix {
    pub(crate) point: Point,
    /// It was called longitude and latitude, so a projected CRS beside it is not its own.
    pub(crate) is_lon_lat: bool,
}

/// Finds the position among an object's members, or in one such as `location`.
/// `crs` is what applies where the object names none.
pub(crate) fn find<'j>(
    roles: &Roles<'j>,
    crs: Option<Result<Epsg, String>>,
    taken: &mut Taken<'j>,
) -> Option<Reported> {
    let crs = roles.get(Role::Crs).map(named_crs).or(crs);
    let pair = |x, y| roles.get(x).zip(roles.get(y));
    let mut is_lon_lat = false;
    let (coordinates, crs) = if let Some(degrees) = pair(Role::Lon, Role::Lat) {
        // Beside easting and northing, the CRS is theirs.
        let has_both = pair(Role::Easting, Role::Northing).or(pair(Role::X, Role::Y)).is_some();
        let in_degrees = |value| coordinate(value).is_some_and(|number| number.abs() <= 180.0);
        is_lon_lat = in_degrees(degrees.0) && in_degrees(degrees.1);
        (degrees, crs.filter(|crs| !has_both && (crs.is_ok() || !is_lon_lat)))
    } else if let Some(metres) = pair(Role::Easting, Role::Northing).or(pair(Role::X, Role::Y))
        // With no CRS, x and y are as likely to be an accelerometer's.
        && crs.is_some()
    {
        (metres, crs)
    } else {
        let Some(place) = roles.get(Role::Place) else {
            return roles.wrappers().find_map(|wrapper| find(&wrapper, crs.clone(), taken));
        };
        let reported = match place.get("type") {
            Some(_) if place.get("coordinates").is_some() => {
                geometry(place, crs).inspect(|_| taken.push(place))
            }
            _ => find(&Roles::of(place), crs, taken),
        };
        taken.extend(roles.get(Role::Crs).filter(|_| reported.is_some()));
        return reported;
    };
    let reported = point(coordinates.0, coordinates.1, crs)?;
    taken.extend([coordinates.0, coordinates.1].into_iter().chain(roles.get(Role::Crs)));
    Some(reported.map(|fix| Fix { is_lon_lat, ..fix }))
}

/// A GeoJSON point, whose third number, if any, is a height.
pub(crate) fn geometry(geometry: &Json<'_>, crs: Option<Result<Epsg, String>>) -> Option<Reported> {
    match geometry.get("coordinates")?.items() {
        [x, y, ..] => point(x, y, geometry.get("crs").map(named_crs).or(crs)),
        _ => None,
    }
}

pub(crate) fn point(
    x: &Json<'_>,
    y: &Json<'_>,
    crs: Option<Result<Epsg, String>>,
) -> Option<Reported> {
    let (x, y) = coordinate(x).zip(coordinate(y))?;
    Some(crs.unwrap_or(Ok(Epsg(Point::WGS84))).and_then(|Epsg(epsg)| fix(Point { epsg, x, y })))
}

/// A receiver that has not found itself says (0, 0).
pub(crate) fn fix(point: Point) -> Reported {
    if (point.x, point.y) == (0.0, 0.0) {
        Err("no fix".to_owned())
    } else {
        Ok(Fix { point, is_lon_lat: false })
    }
}

/// A code, a name, or the `crs` member of 2008's GeoJSON.
pub(crate) fn named_crs(crs: &Json<'_>) -> Result<Epsg, String> {
    let properties = crs.get("properties");
    let name = properties.and_then(|properties| properties.get("name").or(properties.get("code")));
    name.unwrap_or(crs).as_id().unwrap_or_default().parse()
}

pub(crate) fn coordinate(value: &Json<'_>) -> Option<f64> {
    match value {
        Json::Text(text) => {
            let number = decimal(text.trim_matches(|c: char| "NSEW° ".contains(c)))?;
            Some(if text.contains(['S', 'W']) { -number.abs() } else { number })
        }
        number => number.as_f64(),
    }
}
