//! One row's cells as values.

use culvert_decode::{limits, parse_time};
use culvert_model::{Named, Point, Text, Time};
use jiff::SignedDuration;
use jiff::civil::{self, DateTime};

use crate::columns::{Columns, Length, Place};
use crate::edit::Calibration;
use crate::import::Import;
use crate::numbers::Locale;

const ATTRIBUTE_BYTES: usize = 64 << 10;

pub(crate) struct Row {
    pub(crate) asset_id: Text,
    pub(crate) point: Point,
    /// Longitude and latitude, where the row has them as well.
    pub(crate) witness: Option<(f64, f64)>,
    pub(crate) name: Option<Text>,
    pub(crate) district: Option<Text>,
    pub(crate) depth_mm: Option<f64>,
    pub(crate) attributes: Named<Text>,
    pub(crate) device: Option<Text>,
    pub(crate) installed_at: Option<Time>,
    pub(crate) calibration: Calibration,
}

pub(crate) struct Cells<'a> {
    pub(crate) header: &'a [String],
    pub(crate) cells: &'a [String],
    pub(crate) locale: Locale,
}

impl Cells<'_> {
    pub(crate) fn read(
        &self,
        columns: &Columns,
        epsg: i32,
        import: &Import,
    ) -> Result<Row, String> {
        if self.cells.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            return Err(
                "it has more cells than the header; is a separator inside a value?".to_owned()
            );
        }
        if self.cells.iter().chain(self.header).any(|cell| cell.contains('\0'))
            || self.cells.iter().map(String::len).sum::<usize>() > ATTRIBUTE_BYTES
        {
            return Err(format!("it holds a NUL, or over {ATTRIBUTE_BYTES} bytes"));
        }
        let (x, y) = self.place(columns.place)?.ok_or("it has no point")?;
        if let Place::Wkt(index) = columns.place
            && let Some((own, _)) = self.text(index).and_then(|wkt| wkt.split_once(';'))
            && !own.replace(' ', "").eq_ignore_ascii_case(&format!("SRID={epsg}"))
        {
            return Err(format!("its point says {own:.20}, but it is read as EPSG:{epsg}"));
        }
        let device = columns.device.map(|index| self.id(index)).transpose()?.flatten();
        let mut calibration =
            Calibration { height_mm: self.length(columns.height)?, ..Calibration::default() };
        for (name, index) in &columns.thresholds {
            calibration.thresholds.extend(self.number(*index)?.map(|value| (*name, value)));
        }
        // Without a device, a date is as likely to be when the manhole was built.
        let installed_at = columns.installed_at.filter(|_| device.is_some());
        let kept =
            columns.others.iter().chain(columns.installed_at.iter().filter(|_| device.is_none()));
        Ok(Row {
            asset_id: self.id(columns.id)?.ok_or("it has no id")?,
            point: Point { epsg, x, y },
            witness: columns.witness.and_then(|place| self.place(place).ok()?),
            name: columns.name.and_then(|index| self.text(index)).map(Text::from),
            district: columns.district.map(|index| self.id(index)).transpose()?.flatten(),
            depth_mm: self.length(columns.depth)?,
            attributes: kept
                .filter_map(|index| Some((self.header[*index].as_str(), self.text(*index)?.into())))
                .collect(),
            installed_at: installed_at
                .and_then(|index| self.text(index))
                .map(|text| time(text, import))
                .transpose()
                .map_err(|why| why.replace("`time_format`", "--date-format"))?,
            device,
            calibration,
        })
    }

    fn text(&self, index: usize) -> Option<&str> {
        const NOTHING: [&str; 7] = ["", "-", "NA", "N/A", "#N/A", "null", "NaN"];
        self.cells
            .get(index)
            .map(String::as_str)
            .filter(|cell| !NOTHING.iter().any(|word| word.eq_ignore_ascii_case(cell)))
    }

    fn id(&self, index: usize) -> Result<Option<Text>, String> {
        let Some(id) = self.text(index) else { return Ok(None) };
        let is_rounded =
            id.to_ascii_uppercase().split_once("E+").is_some_and(|(digits, exponent)| {
                digits.replace(',', ".").parse::<f64>().is_ok() && exponent.parse::<u8>().is_ok()
            });
        if is_rounded {
            return Err(format!(
                "a spreadsheet has turned `{}` into {id}; format that column as text",
                self.header[index]
            ));
        }
        limits::ID_BYTES.check(id.len()).map_err(|reject| reject.reason)?;
        Ok(Some(id.into()))
    }

    fn number(&self, index: usize) -> Result<Option<f64>, String> {
        self.text(index)
            .map(|text| {
                self.locale.number(text).map_err(|why| format!("`{}`: {why}", self.header[index]))
            })
            .transpose()
    }

    fn length(&self, column: Option<Length>) -> Result<Option<f64>, String> {
        let Some((index, unit_mm)) = column else { return Ok(None) };
        match self.number(index)?.map(|length| (length * unit_mm * 1e3).round() / 1e3) {
            Some(mm) if !(0.0..=Calibration::LONGEST_MM).contains(&mm) => {
                Err(format!("`{}` would be {mm} mm", self.header[index]))
            }
            mm => Ok(mm),
        }
    }

    fn place(&self, place: Place) -> Result<Option<(f64, f64)>, String> {
        let index = match place {
            Place::Pair(x, y) => return Ok(self.number(x)?.zip(self.number(y)?)),
            Place::Wkt(index) => index,
        };
        let Some(wkt) = self.text(index) else { return Ok(None) };
        let inside = wkt.split_once('(').filter(|(kind, inside)| {
            kind.to_ascii_uppercase().contains("POINT") && !inside.contains(',')
        });
        let mut numbers = inside
            .into_iter()
            .flat_map(|(_, inside)| inside.split(['(', ')', ' ']))
            .filter_map(|part| part.parse().ok());
        numbers
            .next()
            .zip(numbers.next())
            .map(Some)
            .ok_or_else(|| format!("{wkt:.40?} is not a point"))
    }
}

fn time(text: &str, import: &Import) -> Result<Time, String> {
    let format = import.date_format.as_deref();
    parse_time(text, format, &import.time_zone, import.now).or_else(|why| {
        // With a format, such digits are a date that does not fit it.
        let Some(local) = serial_date(text).filter(|_| format.is_none()) else { return Err(why) };
        parse_time(&local.to_string(), None, &import.time_zone, import.now).map_err(|_| why)
    })
}

/// A spreadsheet's count of days, as in `46106.5`, which it saves for a date with no format.
fn serial_date(text: &str) -> Option<DateTime> {
    let days: f64 = text.replace(',', ".").parse().ok()?;
    let since = SignedDuration::from_secs((days * 86_400.0).round() as i64);
    civil::datetime(1899, 12, 30, 0, 0, 0, 0).checked_add(since).ok()
}
