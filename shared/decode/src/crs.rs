//! Reprojection, by PROJ.

use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use culvert_model::{Entry, Point, Position};
use foldhash::HashMap;
use proj::{Area, Proj};
use serde::Deserialize;

/// Countries use a CRS well past its registered area: Denmark takes UTM 32 out to 15° east.
const MARGIN_DEG: f64 = 4.0;

/// Payloads name their CRS, so the cache needs a bound.
const CACHED: usize = 64;

/// Dropping a `Proj` clears caches that PROJ shares between threads.
static PROJ_CACHES: Mutex<()> = Mutex::new(());

/// An EPSG code, written `25832`, `EPSG:25832`, or as an OGC URN or URL.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Spelling")]
pub struct Epsg(pub i32);

#[derive(Deserialize)]
#[serde(untagged)]
enum Spelling {
    Code(i32),
    Name(String),
}

impl TryFrom<Spelling> for Epsg {
    type Error = String;

    fn try_from(spelling: Spelling) -> Result<Epsg, String> {
        match spelling {
            Spelling::Code(code) => Ok(Epsg(code)),
            Spelling::Name(name) => name.parse(),
        }
    }
}

impl FromStr for Epsg {
    type Err = String;

    fn from_str(name: &str) -> Result<Epsg, String> {
        let upper = name.trim().to_ascii_uppercase();
        let last = upper.rsplit([':', '/', ' ']).next().unwrap_or_default();
        match last.parse() {
            Ok(code) if last == upper || upper.contains("EPSG") => Ok(Epsg(code)),
            _ if last == "CRS84" || upper.replace([' ', '-'], "") == "WGS84" => {
                Ok(Epsg(Point::WGS84))
            }
            _ => Err(format!("{name:?} is no EPSG code; write it as EPSG:25832")),
        }
    }
}

/// Turns points in any CRS into WGS 84 and one target CRS.
pub struct Projector {
    target: i32,
    known: HashMap<i32, Result<Crs, String>>,
}

struct Crs {
    from_wgs84: Proj,
    to_wgs84: Proj,
    area: Option<Area>,
    in_degrees: bool,
}

impl Projector {
    pub fn new(target: i32) -> Result<Projector, String> {
        let mut projector = Projector { target, known: HashMap::default() };
        projector.check(target).map(|()| projector)
    }

    /// Whether PROJ knows the code as a CRS that a map can use.
    pub fn check(&mut self, epsg: i32) -> Result<(), String> {
        if epsg == Point::WGS84 { Ok(()) } else { self.crs(epsg).map(drop) }
    }

    pub fn is_in_degrees(&mut self, epsg: i32) -> bool {
        epsg == Point::WGS84 || self.crs(epsg).is_ok_and(|crs| crs.in_degrees)
    }

    /// Fails, with the reason, for a point that cannot be in its CRS.
    pub fn locate(&mut self, point: Point) -> Result<Position, String> {
        let Point { epsg, x, y } = point;
        let fits_degrees = x.abs() <= 180.0 && y.abs() <= 90.0;
        let outside = || format!("({x}, {y}) is outside the area of EPSG:{epsg}");
        let (lon, lat) = if epsg == Point::WGS84 {
            fits_degrees.then_some((x, y)).ok_or_else(outside)?
        } else {
            let crs = self.crs(epsg)?;
            if fits_degrees && !crs.in_degrees {
                return Err(format!("({x}, {y}) looks like degrees, not EPSG:{epsg}"));
            }
            let lon_lat = crs.to_wgs84.convert((x, y)).ok();
            lon_lat.filter(|&(lon, lat)| crs.covers(lon, lat)).ok_or_else(outside)?
        };
        let projected = if epsg == self.target { Some(point) } else { self.project(lon, lat) };
        Ok(Position { lon, lat, projected })
    }

    /// An asset's place in the target CRS: its surveyed one, where that is in the same.
    pub fn place(&mut self, entry: &Entry) -> Option<Point> {
        let Entry::Asset(asset) = entry else { return None };
        if asset.surveyed.epsg == self.target {
            Some(asset.surveyed)
        } else {
            self.project(asset.lon, asset.lat)
        }
    }

    /// The name and accuracy of the transformation to WGS 84, where PROJ uses one for the whole CRS.
    pub fn operation(&mut self, point: Point) -> Option<String> {
        let info =
            (point.epsg != Point::WGS84).then(|| self.crs(point.epsg).ok())??.to_wgs84.proj_info();
        Some(match info.description.filter(|name| !name.starts_with("unavailable")) {
            Some(name) if info.accuracy >= 0.0 => format!("{name} (good to {} m)", info.accuracy),
            _ => "PROJ's best transformation for each point, without grid files".to_owned(),
        })
    }

    /// `None` outside the target CRS's area.
    pub fn project(&mut self, lon: f64, lat: f64) -> Option<Point> {
        let epsg = self.target;
        if epsg == Point::WGS84 {
            return Some(Point::wgs84(lon, lat));
        }
        let crs = self.crs(epsg).ok().filter(|crs| crs.covers(lon, lat))?;
        let (x, y): (f64, f64) = crs.from_wgs84.convert((lon, lat)).ok()?;
        (x.is_finite() && y.is_finite()).then_some(Point { epsg, x, y })
    }

    fn crs(&mut self, epsg: i32) -> Result<&Crs, String> {
        if self.known.len() >= CACHED && !self.known.contains_key(&epsg) {
            self.forget();
        }
        self.known.entry(epsg).or_insert_with(|| Crs::load(epsg)).as_ref().map_err(String::clone)
    }

    fn forget(&mut self) {
        let _alone = PROJ_CACHES.lock().unwrap_or_else(PoisonError::into_inner);
        self.known.clear();
    }
}

impl Drop for Projector {
    fn drop(&mut self) {
        self.forget();
    }
}

impl Crs {
    fn load(epsg: i32) -> Result<Crs, String> {
        let _alone = PROJ_CACHES.lock().unwrap_or_else(PoisonError::into_inner);
        let name = format!("EPSG:{epsg}");
        let unknown = || format!("{name} is not a geographic or projected CRS that PROJ knows");
        let definition = Proj::new(&name).map_err(|_| unknown())?;
        let wkt = definition.as_wkt(None, None).map_err(|_| unknown())?;
        let horizontal = ["PROJCRS", "GEOGCRS", "COMPOUNDCRS"];
        if !horizontal.iter().any(|kind| wkt.starts_with(kind)) {
            return Err(unknown());
        }
        let between = |from, to| Proj::new_known_crs(from, to, None).map_err(|_| unknown());
        Ok(Crs {
            from_wgs84: between("EPSG:4326", &name)?,
            to_wgs84: between(&name, "EPSG:4326")?,
            area: definition.area_of_use().ok().and_then(|(area, _)| area),
            in_degrees: !wkt.contains("PROJCRS"),
        })
    }

    fn covers(&self, lon: f64, lat: f64) -> bool {
        let Area { west, south, east, north } =
            self.area.unwrap_or(Area::new(-180.0, -90.0, 180.0, 90.0));
        // An area that crosses the antimeridian has its west edge east of its east edge.
        let width = if west <= east { east - west } else { east - west + 360.0 };
        (lon - west + MARGIN_DEG).rem_euclid(360.0) <= width + 2.0 * MARGIN_DEG
            && (south - MARGIN_DEG..=north + MARGIN_DEG).contains(&lat)
    }
}
