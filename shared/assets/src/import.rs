//! From a sheet to the entries that it adds or changes. It never removes any.

use culvert_decode::{Epsg, Projector};
use culvert_model::{Asset, Device, Entry, Point, Position, Register, Text, Time, device_id};
use foldhash::HashMap;
use jiff::tz::TimeZone;

use crate::columns::{ColumnNames, Columns};
use crate::edit::{self, Calibration};
use crate::numbers::Locale;
use crate::row::{Cells, Row};
use crate::sheet::Sheet;

/// A point this far from the others, whose mirror image is not, has its axes swapped.
const NEIGHBOURHOOD_M: f64 = 50_000.0;

/// More than any datum shift between a row's two positions.
const WITNESS_M: f64 = 250.0;

pub struct Import {
    pub crs: Option<Epsg>,
    pub names: ColumnNames,
    pub date_format: Option<String>,
    pub time_zone: TimeZone,
    pub now: Time,
}

pub struct Plan {
    pub crs: Epsg,
    /// Which column was taken for what.
    pub columns: String,
    /// Assets first, each in the order of the rows.
    pub changes: Vec<Entry>,
    pub unchanged_assets: usize,
    /// With any of these, nothing is to be imported.
    pub refusals: Vec<Refusal>,
}

#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub row: u64,
    pub why: String,
}

impl Import {
    /// `projector` is for `gis.srid`.
    pub fn plan(
        &self,
        sheet: &Sheet,
        register: &Register,
        projector: &mut Projector,
    ) -> Result<Plan, String> {
        let crs = match (self.crs, sheet.crs) {
            (Some(Epsg(given)), Some(Epsg(own))) if given != own => {
                return Err(format!("--crs is EPSG:{given}, but the source says EPSG:{own}"));
            }
            _ => self
                .crs
                .or(sheet.default_crs())
                .ok_or("CSV does not say its CRS, and none is guessed; give --crs EPSG:N")?,
        };
        projector.check(crs.0)?;
        let columns = Columns::find(&sheet.header, &self.names, projector.is_in_degrees(crs.0))?;
        let numeric = columns.numeric();
        let numbers = sheet.rows.iter().flat_map(|(_, cells)| {
            numeric.iter().filter_map(|index| Some(cells.get(*index)?.as_str()))
        });
        let locale = if sheet.separator.is_some() {
            Locale::of(numbers, sheet.separator)
        } else {
            Locale::PLAIN
        };
        let rows: Vec<_> = (sheet.rows.iter())
            .map(|(number, cells)| {
                (
                    *number,
                    Cells { header: &sheet.header, cells, locale }.read(&columns, crs.0, self),
                )
            })
            .collect();

        let known = register.assets().map(|asset| (asset.lon, asset.lat));
        let sample = rows
            .iter()
            .step_by(rows.len() / 1_000 + 1)
            .filter_map(|(_, row)| projector.locate(row.as_ref().ok()?.point).ok());
        let centres = [median(known), median(sample.map(|at| (at.lon, at.lat)))];
        let mut planner = Planner {
            register,
            projector,
            centres,
            now: self.now,
            spellings: register
                .assets()
                .map(|asset| (device_id(&asset.asset_id), asset.asset_id.clone()))
                .collect(),
            assets: Rows::default(),
            devices: Rows::default(),
        };
        let refusals = (rows.into_iter())
            .filter_map(|(row, values)| {
                Some(Refusal {
                    row,
                    why: values.and_then(|values| planner.add(row, values)).err()?,
                })
            })
            .collect();

        let (assets, devices) = (planner.assets.entries, planner.devices.entries);
        let count = assets.len();
        let mut changes: Vec<_> = assets
            .into_iter()
            .filter(|asset| register.asset(&asset.asset_id) != Some(asset))
            .map(Entry::Asset)
            .collect();
        let unchanged_assets = count - changes.len();
        changes.extend(
            devices
                .into_iter()
                .filter(|device| register.device(&device.device_id) != Some(device))
                .map(Entry::Device),
        );
        Ok(Plan {
            crs,
            columns: columns.describe(&sheet.header),
            changes,
            unchanged_assets,
            refusals,
        })
    }
}

struct Planner<'a> {
    register: &'a Register,
    projector: &'a mut Projector,
    /// Of the assets that are registered, and of those in the sheet.
    centres: [Option<(f64, f64)>; 2],
    now: Time,
    /// Asset ids by the device of that name, which can be in only one of them.
    spellings: HashMap<Text, Text>,
    assets: Rows<Asset>,
    devices: Rows<Device>,
}

/// Entries in order, each with the row that first gave it.
struct Rows<T> {
    entries: Vec<T>,
    first: HashMap<Text, (usize, u64)>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Rows { entries: Vec::new(), first: HashMap::default() }
    }
}

impl<T> Rows<T> {
    fn push(&mut self, id: Text, row: u64, entry: T) {
        self.first.insert(id, (self.entries.len(), row));
        self.entries.push(entry);
    }
}

impl Planner<'_> {
    fn add(&mut self, number: u64, row: Row) -> Result<(), String> {
        let Position { lon, lat, .. } = self.locate(row.point)?;
        if let Some(off) = row
            .witness
            .map(|witness| Position::metres_between(witness, (lon, lat)))
            .filter(|off| *off > WITNESS_M)
        {
            return Err(format!(
                "in EPSG:{} it is {off:.0} m from its own longitude and latitude",
                row.point.epsg
            ));
        }
        let spelling =
            self.spellings.entry(device_id(&row.asset_id)).or_insert_with(|| row.asset_id.clone());
        if *spelling != row.asset_id {
            return Err(format!("{:?} is the DevEUI {spelling:?} spelt another way", row.asset_id));
        }
        let known = self.register.asset(&row.asset_id);
        let mut attributes = known.map(|known| known.attributes.clone()).unwrap_or_default();
        attributes.extend(row.attributes.clone());
        let asset = Asset {
            asset_id: row.asset_id.clone(),
            name: row.name.clone().or_else(|| known?.name.clone()),
            district: row.district.clone().or_else(|| known?.district.clone()),
            surveyed: row.point,
            lon,
            lat,
            depth_mm: row.depth_mm.or_else(|| known?.depth_mm),
            retired_at: known.and_then(|known| known.retired_at),
            attributes,
        };
        match self.assets.first.get(&row.asset_id) {
            None => self.assets.push(row.asset_id.clone(), number, asset),
            // A row for each of an asset's devices.
            Some((index, _))
                if row.device.is_some() && is_same_place(&self.assets.entries[*index], &asset) => {}
            Some((_, first)) => {
                return Err(format!("{:?} is a duplicate of row {first}", row.asset_id));
            }
        }
        let has_calibration = row.calibration != Calibration::default();
        match row.device.as_ref().or(has_calibration.then_some(&row.asset_id)) {
            Some(sensor_id) => self.install(number, sensor_id, &row),
            None => Ok(()),
        }
    }

    fn install(&mut self, number: u64, sensor_id: &str, row: &Row) -> Result<(), String> {
        let id = device_id(sensor_id);
        if let Some((_, first)) = self.devices.first.get(&id) {
            return Err(format!("device {sensor_id:?} is a duplicate of row {first}"));
        }
        let mut device = edit::device(self.register, sensor_id);
        // An old list, imported again, undoes no move.
        let earlier = device.installations.iter().rposition(|it| it.asset_id == row.asset_id);
        match (row.installed_at, earlier, device.installations.last()) {
            (None, Some(earlier), _) => {
                row.calibration.apply(&mut device.installations[earlier])?
            }
            (None, None, Some(last)) => {
                return Err(format!(
                    "device {sensor_id:?} was in {}; give the time of its move in installed_at",
                    last.asset_id
                ));
            }
            (at, ..) => {
                if let Some(asset) =
                    self.register.asset(&row.asset_id).filter(|_| earlier.is_none())
                {
                    edit::check_in_use(asset, at.unwrap_or(self.now))?;
                }
                edit::place(self.register, &mut device, &row.asset_id, at, &row.calibration)
                    .map_err(|why| format!("device {sensor_id:?}: {why}"))?;
            }
        }
        self.devices.push(id, number, device);
        Ok(())
    }

    fn locate(&mut self, point: Point) -> Result<Position, String> {
        let Point { x, y, .. } = point;
        if (x, y) == (0.0, 0.0) {
            return Err("(0, 0) is no position".to_owned());
        }
        let centre = self.centres.into_iter().flatten().next();
        let is_near = |at: &Position| {
            centre.is_some_and(|centre| {
                Position::metres_between(centre, (at.lon, at.lat)) < NEIGHBOURHOOD_M
            })
        };
        let mut on_the_map = |point: Point| match self.projector.locate(point)? {
            Position { projected: None, .. } => {
                Err(format!("({x}, {y}) is outside the area of gis.srid"))
            }
            position => Ok(position),
        };
        let located = on_the_map(point);
        if located.as_ref().is_ok_and(is_near) {
            return located;
        }
        match on_the_map(Point { x: y, y: x, ..point }) {
            Ok(mirrored) if located.is_err() || is_near(&mirrored) => {
                Err(format!("({x}, {y}) has its axes swapped; x is the easting or longitude"))
            }
            _ => located,
        }
    }
}

fn is_same_place(a: &Asset, b: &Asset) -> bool {
    (a.surveyed, &a.district, a.depth_mm) == (b.surveyed, &b.district, b.depth_mm)
}

fn median(points: impl Iterator<Item = (f64, f64)>) -> Option<(f64, f64)> {
    let (lons, lats): (Vec<_>, Vec<_>) = points.unzip();
    let middle = |mut values: Vec<f64>| {
        let index = values.len().checked_sub(1)? / 2;
        Some(*values.select_nth_unstable_by(index, f64::total_cmp).1)
    };
    middle(lons).zip(middle(lats))
}
