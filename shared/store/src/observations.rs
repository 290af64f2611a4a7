use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use culvert_model::{Fault, OrWait, Reading, Text, Time, TimeSource};
use foldhash::HashMap;
use futures_util::{Stream, StreamExt, join};
use tokio_postgres::Error;
use tokio_postgres::types::Type;

use crate::columns::{
    self, JsonText, POSITION, Parameter, column, geometry, timestamp, unless_empty,
};
use crate::connect::DATABASE;
use crate::copy::BinaryCopy;
use crate::history::STORABLE;
use crate::merge::{self, Operation, Row};
use crate::{Database, Packed, Written};

/// Whether a write first looks for rows with its keys. Without, it fails if there are any.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keys {
    AssumedNew,
    LookedUp,
}

impl Database {
    /// `changes` are sorted by key, and within a key in log order.
    pub(crate) async fn write_observations(
        &self,
        changes: &[&Packed],
        keys: Keys,
    ) -> Result<Written, Error> {
        let by_key: Vec<_> = changes.chunk_by(|a, b| a.key() == b.key()).collect();
        let mut stored = HashMap::default();
        if keys == Keys::LookedUp {
            stored = self.stored_rows(&column(&by_key, |changes| changes[0].key())).await?;
            self.expects_repeats.store(!stored.is_empty(), Relaxed);
        }

        let mut written = Written::default();
        let (mut rows, mut outdated, mut repaired) =
            (Vec::with_capacity(by_key.len()), Vec::new(), Vec::new());
        for changes in by_key {
            let (sensor_id, observed_at) = changes[0].key();
            let before =
                if stored.is_empty() { None } else { stored.get(&(sensor_id.into(), observed_at)) };
            if let (None, [only]) = (before, changes)
                && only.operation != Operation::Retract
            {
                written.rows += 1;
                rows.push(Cow::Borrowed(*only));
                continue;
            }
            let changes = column(changes, |it| it.change());
            let held = before.map(|row| Row { reading: Cow::Borrowed(&*row.reading), ..*row });
            let after = merge::apply(held, &changes, &mut written.conflicts);
            if before.zip(after.as_ref()).is_some_and(|(before, after)| before.is_stored_as(after))
            {
                continue;
            }
            if before.is_some() {
                outdated.push((sensor_id, observed_at));
                repaired.extend(
                    changes.iter().any(|it| it.operation != Operation::Merge).then_some(sensor_id),
                );
            }
            written.rows += usize::from(before.is_some() || after.is_some());
            rows.extend(after.map(|row| Cow::Owned(Packed::from(row))));
        }
        self.delete_rows(&outdated).await?;
        self.copy_rows(&rows).await?;
        let stale = rows.iter().map(|row| row.key()).chain(outdated);
        let (marked, advanced) = join!(self.mark_stale(stale), self.advance_latest(&rows));
        marked.and(advanced)?;
        repaired.dedup();
        for sensor_id in repaired {
            self.rebuild_latest(sensor_id).await?;
        }
        Ok(written)
    }

    pub(crate) async fn stored_rows(
        &self,
        keys: &[(&str, Time)],
    ) -> Result<HashMap<(Text, Time), Row<'static>>, Error> {
        // OFFSET 0 keeps this a probe for each key, whatever the planner believes of the table.
        let sql = format!(
            "SELECT {ROW}, {POSITION} FROM unnest($1, $2) AS wanted (id, at), LATERAL (
                 SELECT * FROM culvert.observations WHERE sensor_id = id AND observed_at = at OFFSET 0) o"
        );
        let (ids, times) = (column(keys, |key| key.0), column(keys, |key| timestamp(key.1)));
        let rows = self
            .client
            .query_typed(&sql, &[(&ids, Type::TEXT_ARRAY), (&times, Type::TIMESTAMPTZ_ARRAY)])
            .await?;
        let keyed =
            |row: Row<'static>| ((row.reading.sensor_id.clone(), row.reading.observed_at), row);
        rows.iter().map(|row| read_row(row).map(keyed)).collect()
    }

    /// Newest first, and the newest position, however old, as a row with no metrics.
    pub(crate) async fn newest_rows(
        &self,
        sensor_id: &str,
        count: i64,
    ) -> Result<Vec<Row<'static>>, Error> {
        let sql = format!(
            "(SELECT {ROW}, {POSITION} FROM culvert.observations
              WHERE sensor_id = $1 ORDER BY observed_at DESC LIMIT $2)
             UNION ALL
             (SELECT sensor_id, observed_at, received_at, time_source, '{{}}', NULL, {POSITION}
              FROM culvert.observations
              WHERE sensor_id = $1 AND lon IS NOT NULL
                AND observed_at <= (SELECT positioned_at FROM culvert.latest WHERE sensor_id = $1)
              ORDER BY observed_at DESC LIMIT 1)
             ORDER BY observed_at DESC"
        );
        let rows = self
            .client
            .query_typed(&sql, &[(&sensor_id, Type::TEXT), (&count, Type::INT8)])
            .await?;
        rows.iter().map(read_row).collect()
    }

    /// Readings by sensor and time, each with when it was received.
    pub async fn history(
        &self,
        since: Option<Time>,
        until: Option<Time>,
        sensor_id: Option<&str>,
    ) -> Result<impl Stream<Item = Result<(Time, Reading), Fault>>, Fault> {
        let sql = format!(
            "SELECT o.*, l.district, l.profile FROM culvert.latest l, LATERAL (
                 SELECT {ROW}, {POSITION} FROM culvert.observations
                 WHERE sensor_id = l.sensor_id AND observed_at >= $1 AND observed_at < $2 ORDER BY observed_at) o
             WHERE $3 IS NULL OR l.sensor_id = $3"
        );
        let (since, until) =
            (timestamp(since.unwrap_or(STORABLE.start)), timestamp(until.unwrap_or(STORABLE.end)));
        let parameters: [Parameter<'_>; 3] =
            [(&since, Type::TIMESTAMPTZ), (&until, Type::TIMESTAMPTZ), (&sensor_id, Type::TEXT)];
        let rows = self.client.query_typed_raw(&sql, parameters).await.or_wait_for(DATABASE)?;
        let read = |row: tokio_postgres::Row| {
            let (Row { received_at, reading }, text) =
                (read_row(&row)?, |name| columns::read_text(&row, name));
            Ok((
                received_at,
                Reading {
                    district: text("district")?,
                    profile: text("profile")?,
                    ..reading.into_owned()
                },
            ))
        };
        Ok(rows.map(move |row| row.and_then(read).or_wait_for(DATABASE)))
    }

    async fn delete_rows(&self, keys: &[(&str, Time)]) -> Result<(), Error> {
        if keys.is_empty() {
            return Ok(());
        }
        let sql = "DELETE FROM culvert.observations USING unnest($1, $2) AS outdated (id, at)
                   WHERE sensor_id = id AND observed_at = at";
        let (ids, times) = (column(keys, |key| key.0), column(keys, |key| timestamp(key.1)));
        let keys = [(&ids as _, Type::TEXT_ARRAY), (&times as _, Type::TIMESTAMPTZ_ARRAY)];
        self.client.execute_typed(sql, &keys).await.map(drop)
    }

    async fn copy_rows(&self, rows: &[Cow<'_, Packed>]) -> Result<(), Error> {
        if rows.is_empty() {
            return Ok(());
        }
        let sql =
            format!("COPY culvert.observations ({ROW}, lon, lat, geom) FROM STDIN (FORMAT binary)");
        BinaryCopy::send(&self.client, &sql, rows, |copy, row| {
            let position = row.position();
            copy.row(9)
                .field(row.sensor_id.as_str(), &Type::TEXT)
                .field(timestamp(row.observed_at), &Type::TIMESTAMPTZ)
                .field(timestamp(row.source.received_at), &Type::TIMESTAMPTZ)
                .field(row.time_source.as_str(), &Type::TEXT)
                .field(JsonText(&row.metrics), &Type::JSONB)
                .field(unless_empty(&row.flags), &Type::JSONB)
                .field(position.map(|it| it.lon), &Type::FLOAT8)
                .field(position.map(|it| it.lat), &Type::FLOAT8)
                .field(geometry(position), &Type::BYTEA);
        })
        .await
    }
}

const ROW: &str = "sensor_id, observed_at, received_at, time_source, metrics, flags";

fn read_row(row: &tokio_postgres::Row) -> Result<Row<'static>, Error> {
    let time_source: &str = row.try_get("time_source")?;
    let reading = Reading {
        sensor_id: row.try_get::<_, &str>("sensor_id")?.into(),
        observed_at: columns::read_time(row, "observed_at")?,
        time_source: TimeSource::ALL
            .into_iter()
            .find(|it| it.as_str() == time_source)
            .unwrap_or_default(),
        metrics: columns::read_named(row, "metrics")?,
        flags: columns::read_named(row, "flags")?,
        position: columns::read_position(row)?,
        ..Reading::default()
    };
    Ok(Row { received_at: columns::read_time(row, "received_at")?, reading: Cow::Owned(reading) })
}
