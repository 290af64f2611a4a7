//! Culvert's values as PostgreSQL's. Only built-in types cross the wire, so nothing is prepared.

use std::error::Error;
use std::time::SystemTime;

use bytes::BytesMut;
use culvert_model::{Named, Point, Position, Text, Time};
use serde::de::DeserializeOwned;
use tokio_postgres::types::{IsNull, Json, ToSql, Type, to_sql_checked};
use tokio_postgres::{Error as SqlError, Row};

pub(crate) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// One array parameter, for `unnest`.
pub(crate) fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

pub(crate) fn timestamp(time: Time) -> SystemTime {
    time.into()
}

/// Null for an empty map, which costs a row nothing.
pub(crate) fn unless_empty<V>(named: &Named<V>) -> Option<Json<&Named<V>>> {
    (!named.is_empty()).then_some(Json(named))
}

#[derive(Debug)]
pub(crate) struct JsonText<'a>(pub(crate) &'a [u8]);

impl ToSql for JsonText<'_> {
    fn to_sql(
        &self,
        _: &Type,
        bytes: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        const VERSION: u8 = 1;
        bytes.extend_from_slice(&[VERSION]);
        bytes.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(sql_type: &Type) -> bool {
        *sql_type == Type::JSONB
    }

    to_sql_checked!();
}

/// A point as EWKB, which is `geometry`'s binary form and casts to it from `bytea`.
#[derive(Debug)]
pub(crate) struct Ewkb(Point);

pub(crate) fn geometry(position: Option<Position>) -> Option<Ewkb> {
    position?.projected.map(Ewkb)
}

impl ToSql for Ewkb {
    fn to_sql(
        &self,
        _: &Type,
        bytes: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        const LITTLE_ENDIAN_POINT_WITH_SRID: [u8; 5] = [1, 1, 0, 0, 0x20];
        bytes.extend_from_slice(&LITTLE_ENDIAN_POINT_WITH_SRID);
        bytes.extend_from_slice(&self.0.epsg.to_le_bytes());
        bytes.extend_from_slice(&self.0.x.to_le_bytes());
        bytes.extend_from_slice(&self.0.y.to_le_bytes());
        Ok(IsNull::No)
    }

    fn accepts(sql_type: &Type) -> bool {
        *sql_type == Type::BYTEA
    }

    to_sql_checked!();
}

/// What [`read_position`] needs selected.
pub(crate) const POSITION: &str =
    "lon, lat, ST_SRID(geom) AS epsg, ST_X(geom) AS x, ST_Y(geom) AS y";

pub(crate) fn read_position(row: &Row) -> Result<Option<Position>, SqlError> {
    let (Some(lon), Some(lat)) = (row.try_get("lon")?, row.try_get("lat")?) else {
        return Ok(None);
    };
    let projected = match (row.try_get("epsg")?, row.try_get("x")?, row.try_get("y")?) {
        (Some(epsg), Some(x), Some(y)) => Some(Point { epsg, x, y }),
        _ => None,
    };
    Ok(Some(Position { lon, lat, projected }))
}

pub(crate) fn read_text(row: &Row, name: &str) -> Result<Option<Text>, SqlError> {
    Ok(row.try_get::<_, Option<&str>>(name)?.map(Text::from))
}

pub(crate) fn read_time(row: &Row, name: &str) -> Result<Time, SqlError> {
    row.try_get::<_, SystemTime>(name).map(Time::from)
}

pub(crate) fn read_named<V: DeserializeOwned>(row: &Row, name: &str) -> Result<Named<V>, SqlError> {
    let named: Option<Json<Named<V>>> = row.try_get(name)?;
    Ok(named.map(|json| json.0).unwrap_or_default())
}
