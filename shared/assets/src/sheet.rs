//! A list of assets as rows of text, whatever it came from.

use std::collections::BTreeMap;

use culvert_decode::Epsg;
use culvert_model::Point;
use encoding_rs::Encoding;
use serde_json::{Map, Value};

use crate::columns::{ColumnNames, Columns};

/// How far down a header may be, under titles and notes.
const HEADER_ROWS: usize = 30;

pub(crate) const GEOMETRY_X: &str = "$x";
pub(crate) const GEOMETRY_Y: &str = "$y";
const FEATURE_ID: &str = "$id";

pub struct Sheet {
    pub(crate) header: Vec<String>,
    /// Each with the number that its source shows for it.
    pub(crate) rows: Vec<(u64, Vec<String>)>,
    /// What the source says of itself.
    pub(crate) crs: Option<Epsg>,
    /// Of CSV, which alone has numbers in its owner's locale.
    pub(crate) separator: Option<u8>,
}

impl Sheet {
    /// CSV or GeoJSON. A byte-order mark overrules `encoding`.
    pub fn from_file(bytes: &[u8], encoding: &str, names: &ColumnNames) -> Result<Sheet, String> {
        if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"SQLite format") {
            return Err(
                "this is a workbook, an archive or a GeoPackage; save it as CSV or GeoJSON"
                    .to_owned(),
            );
        }
        let unknown = || format!("{encoding:?} is no encoding; an example is windows-1252");
        let (text, _, is_garbled) =
            Encoding::for_label(encoding.as_bytes()).ok_or_else(unknown)?.decode(bytes);
        if is_garbled {
            let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
            return Err(format!(
                "line {line} is not {encoding}; save it as CSV UTF-8, or give --encoding, such as windows-1252"
            ));
        }
        if text.trim_start().starts_with('{') {
            Sheet::from_geojson(&text)
        } else {
            Sheet::from_csv(&text, names)
        }
    }

    /// The separator is the one that makes a header of some row.
    fn from_csv(text: &str, names: &ColumnNames) -> Result<Sheet, String> {
        let records = |delimiter| {
            let mut reader = csv::ReaderBuilder::new();
            reader
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes())
                .into_records()
        };
        let cells = |record: &csv::StringRecord| record.iter().map(clean).collect::<Vec<_>>();
        let mut widest = Vec::new();
        for delimiter in *b",;\t|" {
            let mut records = records(delimiter);
            for header in records.by_ref().take(HEADER_ROWS).flatten().map(|record| cells(&record))
            {
                if Columns::looks_like_header(&header, names) {
                    let rows = records.map(|record| {
                        let record = record.map_err(|error| error.to_string())?;
                        Ok((record.position().map_or(0, |at| line_at(text, at)), cells(&record)))
                    });
                    let mut rows: Vec<_> = rows.collect::<Result<_, String>>()?;
                    rows.retain(|(_, cells)| {
                        cells.iter().any(|cell| !cell.is_empty()) && *cells != header
                    });
                    let is_row = |line: &str| {
                        line.split(char::from(delimiter)).count() >= header.len().max(3)
                    };
                    let holds_rows = |cell: &String| cell.lines().skip(1).any(is_row);
                    if let Some((line, _)) =
                        rows.iter().find(|(_, cells)| cells.iter().any(holds_rows))
                    {
                        return Err(format!(
                            "a quote in row {line} is not closed, and takes in the rows below"
                        ));
                    }
                    return Ok(Sheet { header, rows, crs: None, separator: Some(delimiter) });
                }
                if header.len() > widest.len() {
                    widest = header;
                }
            }
        }
        Err(format!(
            "no row names an id and two coordinates; the widest has {widest:?}. Name them with --id-column, --x-column and --y-column"
        ))
    }

    fn from_geojson(text: &str) -> Result<Sheet, String> {
        let mut root: Value =
            serde_json::from_str(text).map_err(|error| format!("not valid JSON: {error}"))?;
        let named = root
            .pointer("/crs/properties/name")
            .and_then(Value::as_str)
            .map(str::parse)
            .transpose()?;
        let features = match root["features"].take() {
            Value::Array(features) => features,
            _ if root["type"] == "Feature" => vec![root],
            _ => return Err("not a GeoJSON Feature or FeatureCollection".to_owned()),
        };
        Ok(Sheet::from_features(features, named))
    }

    /// GeoJSON features, whose `crs` is `None` where the source names none.
    pub fn from_features(features: Vec<Value>, crs: Option<Epsg>) -> Sheet {
        let mut places = BTreeMap::new();
        let mut rows = Vec::with_capacity(features.len());
        for (number, feature) in (1..).zip(features) {
            let mut cells = Vec::new();
            for (name, value) in flatten(feature).into_iter().filter(|(_, value)| !value.is_null())
            {
                let next = places.len();
                let place = *places.entry(name).or_insert(next);
                cells.resize(cells.len().max(place + 1), String::new());
                cells[place] = value.as_str().map_or_else(|| value.to_string(), clean);
            }
            rows.push((number, cells));
        }
        let mut header = vec![String::new(); places.len()];
        places.into_iter().for_each(|(name, place)| header[place] = name);
        Sheet { header, rows, crs, separator: None }
    }

    /// GeoJSON that names no CRS is in WGS 84, by its standard.
    pub(crate) fn default_crs(&self) -> Option<Epsg> {
        self.crs.or(self.separator.is_none().then_some(Epsg(Point::WGS84)))
    }
}

fn flatten(mut feature: Value) -> Map<String, Value> {
    let mut take = |pointer| feature.pointer_mut(pointer).map(Value::take).unwrap_or_default();
    let mut members =
        if let Value::Object(members) = take("/properties") { members } else { Map::new() };
    let coordinates = match (take("/geometry/type").as_str(), take("/geometry/coordinates")) {
        (Some("Point"), point) => point,
        (Some("MultiPoint"), Value::Array(mut points)) if points.len() == 1 => points.remove(0),
        _ => Value::Null,
    };
    // Present though empty, so that a feature with no point is refused by its row.
    let axis = |index: usize| coordinates.get(index).cloned().unwrap_or("".into());
    members.extend(
        [(GEOMETRY_X, axis(0)), (GEOMETRY_Y, axis(1)), (FEATURE_ID, take("/id"))]
            .map(|(name, value)| (name.to_owned(), value)),
    );
    members
}

/// Without the padding, and the `'` or `="…"`, that spreadsheets put around text.
fn clean(cell: &str) -> String {
    let cell = cell.trim();
    let quoted = |prefix| cell.strip_prefix(prefix)?.strip_suffix('"');
    quoted("=\"")
        .or(quoted("\""))
        .or(cell.strip_prefix('\'').filter(|rest| !rest.contains('\'')))
        .unwrap_or(cell)
        .to_owned()
}

/// The reader counts a record from the blank lines, or the line feed of a CRLF, before it.
fn line_at(text: &str, at: &csv::Position) -> u64 {
    let leading =
        text.as_bytes()[at.byte() as usize..].iter().take_while(|byte| b"\r\n".contains(byte));
    at.line() + leading.filter(|byte| **byte == b'\n').count() as u64
}
