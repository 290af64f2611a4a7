//! Which column holds what.

use culvert_rules::Thresholds;

use crate::sheet::{GEOMETRY_X, GEOMETRY_Y};

/// Names that the user gave, in place of the usual ones.
#[derive(Default)]
pub struct ColumnNames {
    pub id: Option<String>,
    pub x: Option<String>,
    pub y: Option<String>,
    pub name: Option<String>,
    pub district: Option<String>,
    pub device: Option<String>,
    pub installed_at: Option<String>,
    pub depth: Option<String>,
    pub height: Option<String>,
    /// Millimetres in the unit of a length whose column does not name one.
    pub length_unit_mm: Option<f64>,
}

// Each list is best first, in lower case and without separators.
const ID: &[&str] = &[
    "assetid",
    "manholeid",
    "nodeid",
    "mhid",
    "asset",
    "manhole",
    "node",
    "assetno",
    "assetnumber",
    "reference",
    "ref",
    "code",
    "id",
    "$id",
    "name",
];
const GRID: [&[&str]; 2] = [
    &["easting", "eastings", "east", "x", "xcoord", "xcoordinate", "pointx", "e"],
    &["northing", "northings", "north", "y", "ycoord", "ycoordinate", "pointy", "n"],
];
const DEGREES: [&[&str]; 2] = [&["longitude", "lon", "lng", "long"], &["latitude", "lat"]];
const WKT: &[&str] = &["wkt", "wktgeom", "geometry", "geom", "thegeom"];
const NAME: &[&str] = &["name", "label", "description", "address"];
const DISTRICT: &[&str] = &["district", "districtname"];
const DEVICE: &[&str] = &["deviceid", "sensorid", "deveui", "deviceeui", "device", "sensor"];
const INSTALLED_AT: &[&str] = &[
    "installedat",
    "installed",
    "installedon",
    "installeddate",
    "dateinstalled",
    "installdate",
    "installationdate",
];
const DEPTH: &[&str] = &["depth", "chamberdepth"];
const HEIGHT: &[&str] = &["sensorheight", "mountingheight"];
/// In metres, a plain height is as likely the ground's.
const HEIGHT_MM: &str = "heightmm";
/// Each unit, and the millimetres in it.
pub const LENGTHS: [(&str, f64); 4] = [("mm", 1.0), ("cm", 10.0), ("m", 1000.0), ("ft", 304.8)];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Pair(usize, usize),
    Wkt(usize),
}

/// A column, and the millimetres in its unit.
pub(crate) type Length = (usize, f64);

pub(crate) struct Columns {
    pub(crate) id: usize,
    pub(crate) place: Place,
    /// Degrees beside grid coordinates, which show whether the CRS is the right one.
    pub(crate) witness: Option<Place>,
    pub(crate) name: Option<usize>,
    pub(crate) district: Option<usize>,
    pub(crate) device: Option<usize>,
    pub(crate) installed_at: Option<usize>,
    pub(crate) depth: Option<Length>,
    pub(crate) height: Option<Length>,
    pub(crate) thresholds: Vec<(&'static str, usize)>,
    pub(crate) others: Vec<usize>,
}

struct Header {
    folded: Vec<String>,
    is_used: Vec<bool>,
}

pub fn millimetres_in(unit: &str) -> Option<f64> {
    LENGTHS.iter().find(|(known, _)| known.eq_ignore_ascii_case(unit)).map(|(_, mm)| *mm)
}

fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric() || *c == '$').flat_map(char::to_lowercase).collect()
}

impl Header {
    fn new(header: &[String]) -> Header {
        Header {
            folded: header.iter().map(|name| fold(name)).collect(),
            is_used: vec![false; header.len()],
        }
    }

    fn take(&mut self, is_it: impl Fn(&str) -> bool) -> Option<usize> {
        let index = (0..self.folded.len())
            .find(|index| !self.is_used[*index] && is_it(&self.folded[*index]))?;
        self.is_used[index] = true;
        Some(index)
    }

    /// A name may have a unit after it, as in `Easting (m)`.
    fn usual(&mut self, names: &[&str]) -> Option<usize> {
        let is_called = |column: &str, name: &str| {
            column.strip_prefix(name).is_some_and(|unit| {
                unit.is_empty()
                    || (name != "e" && name != "n" && ["m", "ft", "deg", "wgs84"].contains(&unit))
            })
        };
        names.iter().find_map(|name| self.take(|column| is_called(column, name)))
    }

    fn find(&mut self, given: &Option<String>, names: &[&str]) -> Result<Option<usize>, String> {
        let Some(given) = given else { return Ok(self.usual(names)) };
        self.take(|column| column == fold(given))
            .map(Some)
            .ok_or_else(|| format!("there is no column {given:?}"))
    }

    fn pair(&mut self, [x, y]: [&[&str]; 2]) -> Option<Place> {
        let before = self.is_used.clone();
        let pair = self.usual(x).zip(self.usual(y)).map(|(x, y)| Place::Pair(x, y));
        if pair.is_none() {
            self.is_used = before;
        }
        pair
    }

    fn length(
        &mut self,
        given: &Option<String>,
        names: &[&str],
        unit_mm: Option<f64>,
    ) -> Result<Option<Length>, String> {
        if let Some(name) = given {
            let last_word =
                name.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty());
            let unit_mm = last_word
                .and_then(millimetres_in)
                .or(unit_mm)
                .ok_or_else(|| format!("give the unit of {name:?} with --length-unit"))?;
            return Ok(self.find(given, &[])?.map(|index| (index, unit_mm)));
        }
        // A length in no stated unit stays an attribute.
        let units = LENGTHS.into_iter().chain(unit_mm.map(|mm| ("", mm)));
        let mut spellings = units
            .flat_map(|(unit, mm)| names.iter().map(move |name| (format!("{name}{unit}"), mm)));
        Ok(spellings.find_map(|(spelling, mm)| Some((self.take(|column| column == spelling)?, mm))))
    }
}

impl Columns {
    pub(crate) fn looks_like_header(header: &[String], names: &ColumnNames) -> bool {
        let mut header = Header::new(header);
        let has_id = header.find(&names.id, ID).is_ok_and(|found| found.is_some());
        let has_place = match (&names.x, &names.y) {
            (None, None) => {
                header.pair(GRID).or(header.pair(DEGREES)).is_some() || header.usual(WKT).is_some()
            }
            (x, y) => header.find(x, &[]).and(header.find(y, &[])).is_ok(),
        };
        has_id && has_place
    }

    pub(crate) fn find(
        header: &[String],
        names: &ColumnNames,
        is_in_degrees: bool,
    ) -> Result<Columns, String> {
        let mut columns = Header::new(header);
        let id = columns
            .find(&names.id, ID)?
            .ok_or_else(|| format!("none of {header:?} is an id; name it with --id-column"))?;
        let given = match (columns.find(&names.x, &[])?, columns.find(&names.y, &[])?) {
            (Some(x), Some(y)) => Some(Place::Pair(x, y)),
            (None, None) => None,
            _ => return Err("give both --x-column and --y-column".to_owned()),
        };
        let geometry = columns.pair([&[GEOMETRY_X], &[GEOMETRY_Y]]);
        let (grid, degrees, wkt) =
            (columns.pair(GRID), columns.pair(DEGREES), columns.usual(WKT).map(Place::Wkt));
        let usual = if is_in_degrees { degrees.or(grid) } else { grid.or(wkt).or(degrees) };
        let place = given
            .or(geometry)
            .or(usual)
            .or(wkt)
            .ok_or("there are no coordinates; name them with --x-column and --y-column")?;
        let named = Columns {
            id,
            place,
            witness: degrees.filter(|degrees| *degrees != place),
            district: columns.find(&names.district, DISTRICT)?,
            device: columns.find(&names.device, DEVICE)?,
            installed_at: columns.find(&names.installed_at, INSTALLED_AT)?,
            depth: columns.length(&names.depth, DEPTH, names.length_unit_mm)?,
            height: (columns.length(&names.height, HEIGHT, names.length_unit_mm)?)
                .or_else(|| Some((columns.take(|column| column == HEIGHT_MM)?, 1.0))),
            name: columns.find(&names.name, NAME)?,
            thresholds: Thresholds::NAMES
                .iter()
                .filter_map(|name| Some((*name, columns.usual(&[&fold(name)])?)))
                .collect(),
            others: Vec::new(),
        };
        let is_other = |index: &usize| {
            !columns.is_used[*index]
                && !columns.folded[*index].is_empty()
                && !header[*index].starts_with('$')
        };
        Ok(Columns { others: (0..header.len()).filter(is_other).collect(), ..named })
    }

    pub(crate) fn describe(&self, header: &[String]) -> String {
        let (x, y) = match self.place {
            Place::Pair(x, y) => (x, y),
            Place::Wkt(point) => (point, point),
        };
        let [depth, height] =
            [self.depth, self.height].map(|length| length.map(|(index, _)| index));
        let roles = [
            ("id", Some(self.id)),
            ("x", Some(x)),
            ("y", Some(y)),
            ("name", self.name),
            ("district", self.district),
            ("device", self.device),
            ("installed", self.installed_at),
            ("depth", depth),
            ("height", height),
        ];
        let taken = roles
            .into_iter()
            .filter_map(|(role, index)| Some(format!("{role} {:?}", header[index?])));
        let kept = self.others.iter().map(|index| &header[*index]);
        format!(
            "{}; kept as attributes: {:?}",
            Vec::from_iter(taken).join(", "),
            Vec::from_iter(kept)
        )
    }

    /// The columns whose numbers show which decimal mark the file uses.
    pub(crate) fn numeric(&self) -> Vec<usize> {
        let pairs = [Some(self.place), self.witness].into_iter().flat_map(|place| match place {
            Some(Place::Pair(x, y)) => vec![x, y],
            _ => Vec::new(),
        });
        let lengths = [self.depth, self.height].into_iter().flatten().map(|(index, _)| index);
        pairs.chain(lengths).chain(self.thresholds.iter().map(|(_, index)| *index)).collect()
    }
}
