//! A `[tables.NAME]` section, checked against its table.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use culvert_decode::{Path, Projector, parse_time};
use culvert_model::{Fault, Point, Reject, RejectCode, RowOperation, Time};
use culvert_runtime::Config;
use culvert_runtime::config::{Geometry, Origin, Table};
use culvert_store::{Database, Statement, UserColumn, UserTable};
use foldhash::HashMap;
use jiff::tz::TimeZone;

use crate::message::{Parts, quoted};
use crate::schedule::Order;

/// Each set of columns that messages leave out makes a statement.
const CACHED_STATEMENTS: usize = 256;

/// 2200, so that a column may hold a time to come.
const LATEST_TIME: Time = Time(7_258_118_400_000_000);

pub(crate) struct Mapping<'a> {
    pub(crate) name: Arc<str>,
    settings: &'a Table,
    broker: String,
    table: UserTable,
    columns: Vec<(usize, &'a Origin)>,
    geometry: Option<(usize, &'a Geometry, Projector)>,
    key: Vec<usize>,
    is_strict: bool,
    statements: HashMap<Vec<usize>, Arc<Statement>>,
}

pub(crate) struct Row {
    pub(crate) json: String,
    pub(crate) statement: Arc<Statement>,
    pub(crate) order: Order,
}

impl<'a> Mapping<'a> {
    pub(crate) async fn all(
        config: &'a Config,
        database: &Database,
    ) -> Result<Vec<Mapping<'a>>, Fault> {
        let mut all = Vec::new();
        for (name, settings) in &config.tables {
            let table = database.user_table(&settings.table).await?;
            let mapping = Mapping::new(name, settings, table).map_err(|why| {
                Fault::waiting_for(format_args!("a table that fits [tables.{name}]"), why)
            })?;
            let statement =
                mapping.table.statement(settings.operation, &mapping.places(), &mapping.key);
            database.try_statement(&mapping.table, &statement).await?;
            all.push(mapping);
        }
        let keys: Vec<_> = all.iter().map(|it| (it.table.name.clone(), it.key.clone())).collect();
        for Mapping { table, key, is_strict, .. } in &mut all {
            *is_strict = table.is_order_sensitive
                || keys.iter().any(|other| other.0 == table.name && other.1 != *key);
        }
        Ok(all)
    }

    fn new(name: &str, settings: &'a Table, table: UserTable) -> Result<Mapping<'a>, String> {
        let column = |(name, origin): (&String, &'a Origin)| {
            let at = table.column(name)?;
            check_type(&table.columns[at], origin).map(|()| (at, origin))
        };
        let geometry = |geometry: &'a Geometry| {
            let at = table.column(&geometry.column)?;
            let UserColumn { name, base_type, sql_type, shape, srid, .. } = &table.columns[at];
            if !["geometry", "geography"].contains(&&**base_type)
                || !matches!(shape.as_deref(), None | Some("Point" | "Geometry"))
            {
                return Err(format!("column {name} is {sql_type}, which takes no point"));
            }
            let mut projector = Projector::new(srid.unwrap_or(Point::WGS84))?;
            geometry
                .crs
                .map_or(Ok(()), |crs| projector.check(crs.0))
                .map(|()| (at, geometry, projector))
        };
        let mut key =
            settings.key.iter().map(|name| table.column(name)).collect::<Result<Vec<_>, _>>()?;
        key.sort_unstable();
        let mapping = Mapping {
            name: format!("tables.{name}").into(),
            settings,
            broker: settings.broker_name(),
            columns: settings.columns.iter().map(column).collect::<Result<_, _>>()?,
            geometry: settings.geometry.as_ref().map(geometry).transpose()?,
            key,
            table,
            is_strict: true,
            statements: HashMap::default(),
        };
        let (places, mut columns) = (mapping.places(), mapping.table.columns.iter().enumerate());
        match columns.find(|(at, column)| column.is_required && !places.contains(at)) {
            Some((_, column)) if settings.operation != RowOperation::Delete => Err(format!(
                "column {} is NOT NULL with no default, and is not mapped",
                column.name
            )),
            _ => Ok(mapping),
        }
    }

    fn places(&self) -> Vec<usize> {
        self.columns.iter().map(|it| it.0).chain(self.geometry.iter().map(|it| it.0)).collect()
    }

    /// The broker is unknown where the message's route has since been renamed.
    pub(crate) fn takes(&self, broker: Option<&String>, topic: &str) -> bool {
        broker.is_none_or(|broker| *broker == self.broker) && self.settings.filter.matches(topic)
    }

    pub(crate) fn row(&mut self, parts: &Parts<'_>) -> Result<Row, Reject> {
        let mut values = Vec::with_capacity(self.columns.len() + 1);
        for &(at, origin) in &self.columns {
            values.extend(
                self.value(parts, origin, &self.table.columns[at])?.map(|value| (at, value)),
            );
        }
        values.extend(self.point(parts)?);
        let is_field =
            |origin: &&(usize, &Origin)| matches!(origin.1, Origin::Path(Path::Field(_)));
        let mut fields = self
            .columns
            .iter()
            .filter(is_field)
            .map(|it| it.0)
            .chain(self.geometry.iter().map(|it| it.0))
            .peekable();
        if fields.peek().is_some() && !fields.any(|field| values.iter().any(|(at, _)| *at == field))
        {
            return Err(RejectCode::Incomplete.because("the payload has none of the mapped paths"));
        }

        let mut key = (!self.key.is_empty()).then(|| self.table.name.clone());
        for at in &self.key {
            let value = values
                .iter()
                .find(|(other, value)| other == at && value != "null")
                .map(|(_, value)| value);
            let name = &self.table.columns[*at].name;
            let value = value.ok_or_else(|| {
                RejectCode::Incomplete
                    .because(format_args!("there is no value for the key `{name}`"))
            })?;
            // Spellings that a column may take as equal must keep their order too.
            if let Some(key) = &mut key {
                key.push(' ');
                key.push_str(&value.trim_matches('"').trim_start_matches('0').to_lowercase());
            }
        }
        let mut json = String::with_capacity(256);
        for (index, (at, value)) in values.iter().enumerate() {
            _ = write!(json, r#"{}"c{at}":{value}"#, if index == 0 { '{' } else { ',' });
        }
        json.push('}');
        if self.statements.len() >= CACHED_STATEMENTS {
            self.statements.clear();
        }
        let statement = self.statements.entry(values.iter().map(|(at, _)| *at).collect());
        let statement = statement.or_insert_with_key(|places| {
            self.table.statement(self.settings.operation, places, &self.key).into()
        });
        Ok(Row {
            json,
            statement: statement.clone(),
            order: Order { key, is_strict: self.is_strict },
        })
    }

    /// As JSON, which PostgreSQL reads into the column's type.
    fn value<'m>(
        &self,
        parts: &Parts<'m>,
        origin: &Origin,
        column: &UserColumn,
    ) -> Result<Option<Cow<'m, str>>, Reject> {
        let (message, base_type) = (parts.message, column.base_type.as_str());
        Ok(Some(match origin {
            Origin::Path(path) => {
                return parts
                    .find(path, &self.settings.filter)?
                    .map(|json| fitted(json, base_type))
                    .transpose();
            }
            Origin::Topic => quoted(message.topic).into(),
            Origin::ReceivedAt => format!(r#""{}""#, message.received_at).into(),
            Origin::Payload if base_type.starts_with("json") => parts.json()?.into(),
            Origin::Payload if base_type == "bytea" => {
                let hex = message.payload.iter().fold(String::new(), |mut hex, byte| {
                    _ = write!(hex, "{byte:02x}");
                    hex
                });
                format!(r#""\\x{hex}""#).into()
            }
            Origin::Payload => quoted(
                str::from_utf8(message.payload)
                    .map_err(|_| RejectCode::Malformed.because("the payload is not UTF-8 text"))?,
            )
            .into(),
        }))
    }

    fn point(&mut self, parts: &Parts<'_>) -> Result<Option<(usize, Cow<'static, str>)>, Reject> {
        let Some((at, Geometry { x, y, crs, .. }, projector)) = &mut self.geometry else {
            return Ok(None);
        };
        let number = |path| {
            Ok::<_, Reject>(
                parts
                    .find(path, &self.settings.filter)?
                    .filter(|json| json != "null")
                    .map(|json| json.trim_matches('"').parse::<f64>()),
            )
        };
        let (x, y) = match (number(x)?, number(y)?) {
            (None, None) => return Ok(None),
            (Some(Ok(x)), Some(Ok(y))) => (x, y),
            _ => {
                return Err(RejectCode::Malformed
                    .because(format_args!("`{x}` and `{y}` are not two numbers")));
            }
        };
        let position =
            projector.locate(Point { epsg: crs.map_or(Point::WGS84, |crs| crs.0), x, y });
        let point = position.and_then(|it| {
            it.projected.ok_or(format!("({x}, {y}) is outside the area of the column's CRS"))
        });
        let Point { epsg, x, y } = point.map_err(|why| RejectCode::Malformed.because(why))?;
        Ok(Some((*at, format!(r#""SRID={epsg};POINT({x} {y})""#).into())))
    }
}

/// PostgreSQL takes neither `21.0` nor `1e3` for an integer, nor seconds since 1970 for a time. It
/// would also guess whether a date begins with its day or its month.
fn fitted<'m>(json: Cow<'m, str>, base_type: &str) -> Result<Cow<'m, str>, Reject> {
    const EXACT_UP_TO: f64 = (1_u64 << 53) as f64;
    let bare = json.trim_matches('"');
    let is_iso = || {
        bare.split_once('-').is_some_and(|(year, _)| year.len() == 4 && year.parse::<u16>().is_ok())
    };
    let fitted = match base_type {
        "int2" | "int4" | "int8" if bare.contains(['.', 'e', 'E']) => {
            let whole =
                bare.parse::<f64>().ok().filter(|it| it.fract() == 0.0 && it.abs() < EXACT_UP_TO);
            let digits = bare.strip_suffix(".0").and_then(|digits| digits.parse().ok());
            digits.or(whole.map(|number| number as i64)).map(|number| number.to_string())
        }
        "timestamptz" | "timestamp" | "date"
            if bare.starts_with(|c: char| c.is_ascii_digit()) && !is_iso() =>
        {
            let time = parse_time(bare, None, &TimeZone::UTC, LATEST_TIME);
            Some(format!(r#""{}""#, time.map_err(|why| RejectCode::Malformed.because(why))?))
        }
        _ => None,
    };
    Ok(fitted.map_or(json, Cow::Owned))
}

fn check_type(column: &UserColumn, origin: &Origin) -> Result<(), String> {
    const TEXT: [&str; 6] = ["text", "varchar", "bpchar", "citext", "json", "jsonb"];
    let UserColumn { name, sql_type, base_type, .. } = column;
    let is_text = TEXT.contains(&&**base_type);
    let refusal = match origin {
        Origin::Topic if !is_text => "a topic",
        Origin::ReceivedAt
            if !is_text && !["timestamptz", "timestamp", "date"].contains(&&**base_type) =>
        {
            "a time"
        }
        _ => return Ok(()),
    };
    Err(format!("column {name} is {sql_type}, which cannot hold {refusal}"))
}
