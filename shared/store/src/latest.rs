//! `culvert.latest`: the newest value of each of a sensor's metrics, by event time.

use std::borrow::Cow;
use std::time::SystemTime;

use culvert_model::{Metrics, Named, Position, Text, Time, device_id};
use foldhash::HashSet;
use tokio_postgres::Error;
use tokio_postgres::types::{Json, Type};

use crate::columns::{self, POSITION, Parameter, column, geometry, timestamp, unless_empty};
use crate::merge::Row;
use crate::{Database, Packed};

/// A sensor that invents names must not grow its row for ever.
const MOST_METRICS: usize = 10_000;

/// How far back a repair looks for values that the newest rows lack.
const REBUILD_ROWS: i64 = 1_000;

/// The usual case, which needs nothing read: one newer reading with every metric that the row has.
const SUPERSEDES: &str = "
    excluded.observed_at > held.observed_at AND excluded.metric_times IS NULL
    AND held.metrics || excluded.metrics = excluded.metrics
    AND (held.positioned_at IS NULL OR excluded.positioned_at = excluded.observed_at)";

#[derive(Clone, Default, PartialEq)]
struct Latest {
    sensor_id: Text,
    observed_at: Time,
    received_at: Time,
    district: Option<Text>,
    profile: Option<Text>,
    metrics: Metrics,
    /// Of the values that are older than `observed_at`.
    metric_times: Named<Time>,
    position: Option<(Time, Position)>,
}

impl Latest {
    /// `rows` are one sensor's, newest first.
    fn of<'a>(mut rows: impl Iterator<Item = &'a Row<'a>>) -> Option<Latest> {
        let Row { received_at, reading } = rows.next()?;
        let mut latest = Latest {
            sensor_id: reading.sensor_id.clone(),
            observed_at: reading.observed_at,
            received_at: *received_at,
            district: reading.district.clone(),
            profile: reading.profile.clone(),
            metrics: reading.metrics.clone(),
            metric_times: Named::default(),
            position: reading.position.map(|position| (reading.observed_at, position)),
        };
        for Row { reading, .. } in rows {
            let position = reading.position.map(|position| (reading.observed_at, position));
            latest.take_newer(&reading.metrics, |_| reading.observed_at, position);
        }
        Some(latest)
    }

    fn time_of(&self, name: &str) -> Time {
        self.metric_times.get(name).copied().unwrap_or(self.observed_at)
    }

    /// Takes the values that it lacks, or has only from an earlier time.
    fn take_newer(
        &mut self,
        metrics: &Metrics,
        time_of: impl Fn(&str) -> Time,
        position: Option<(Time, Position)>,
    ) {
        for (name, value) in metrics.iter() {
            let is_news = match self.metrics.get(name) {
                Some(_) => self.time_of(name) < time_of(name),
                None => self.metrics.len() < MOST_METRICS,
            };
            if is_news {
                self.metrics.insert(name.clone(), value.clone());
                match time_of(name) {
                    time if time < self.observed_at => self.metric_times.insert(name.clone(), time),
                    _ => self.metric_times.remove(name),
                };
            }
        }
        if position.map(|(time, _)| time) > self.position.map(|(time, _)| time) {
            self.position = position;
        }
    }

    /// At equal times `fresh` wins: it comes from the row as it now stands.
    fn merged(held: &Latest, fresh: &Latest) -> Latest {
        let (newer, older) =
            if held.observed_at > fresh.observed_at { (held, fresh) } else { (fresh, held) };
        let mut merged = newer.clone();
        merged.district = merged.district.or(older.district.clone());
        merged.profile = merged.profile.or(older.profile.clone());
        merged.take_newer(&older.metrics, |name| older.time_of(name), older.position);
        for (name, value) in fresh.metrics.iter() {
            if merged.metrics.get(name).is_some() && merged.time_of(name) == fresh.time_of(name) {
                merged.metrics.insert(name.clone(), value.clone());
            }
        }
        if fresh.position.map(|(time, _)| time) == merged.position.map(|(time, _)| time) {
            merged.position = fresh.position;
        }
        merged
    }
}

/// Of one sensor's rows, newest first, those that may hold what no newer one does.
fn telling(rows: &[Cow<'_, Packed>]) -> Vec<Row<'static>> {
    let (mut telling, mut seen, mut is_placed) = (Vec::new(), HashSet::default(), false);
    for row in rows.iter().rev() {
        let has_position = row.position().is_some();
        if seen.insert(row.names) || (has_position && !is_placed) {
            telling.push(row.row());
            is_placed |= has_position;
        }
    }
    telling
}

impl Database {
    /// `rows` have just been written, and are sorted by key.
    pub(crate) async fn advance_latest(&self, rows: &[Cow<'_, Packed>]) -> Result<(), Error> {
        let by_sensor = rows.chunk_by(|a, b| a.sensor_id == b.sensor_id);
        let fresh: Vec<_> = by_sensor.filter_map(|rows| Latest::of(telling(rows).iter())).collect();
        let left = self.upsert_latest(&fresh, SUPERSEDES).await?;
        let merged: Vec<_> = (self.read_latest(&left).await?.iter())
            .filter_map(|held| {
                let index = fresh.binary_search_by(|it| it.sensor_id.cmp(&held.sensor_id)).ok()?;
                Some(Latest::merged(held, &fresh[index])).filter(|merged| merged != held)
            })
            .collect();
        self.upsert_latest(&merged, "true").await.map(drop)
    }

    /// After a repair, which alone may move a sensor's state back.
    pub(crate) async fn rebuild_latest(&self, sensor_id: &str) -> Result<(), Error> {
        let rows = self.newest_rows(sensor_id, REBUILD_ROWS).await?;
        let Some(latest) = Latest::of(rows.iter()) else {
            let sql = "DELETE FROM culvert.latest WHERE sensor_id = $1";
            return self.client.execute_typed(sql, &[(&sensor_id, Type::TEXT)]).await.map(drop);
        };
        self.upsert_latest(&[latest], "true").await.map(drop)
    }

    /// Returns the sensors whose rows `condition` kept as they were.
    async fn upsert_latest(&self, rows: &[Latest], condition: &str) -> Result<Vec<String>, Error> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "WITH written AS (
                 INSERT INTO culvert.latest AS held (sensor_id, observed_at, received_at, district,
                     metrics, metric_times, positioned_at, lon, lat, geom, device_id, profile, first_seen_at)
                 SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $3)
                 ON CONFLICT (sensor_id) DO UPDATE SET
                     observed_at = excluded.observed_at, received_at = excluded.received_at,
                     district = coalesce(excluded.district, held.district), profile = coalesce(excluded.profile, held.profile),
                     metrics = excluded.metrics, metric_times = excluded.metric_times,
                     positioned_at = excluded.positioned_at,
                     lon = excluded.lon, lat = excluded.lat, geom = excluded.geom
                 WHERE {condition}
                 RETURNING sensor_id)
             SELECT unnest($1) EXCEPT SELECT sensor_id FROM written"
        );
        let position = |row: &Latest| row.position.map(|(_, position)| position);
        let columns: [Parameter<'_>; 12] = [
            (&column(rows, |row| row.sensor_id.as_str()), Type::TEXT_ARRAY),
            (&column(rows, |row| timestamp(row.observed_at)), Type::TIMESTAMPTZ_ARRAY),
            (&column(rows, |row| timestamp(row.received_at)), Type::TIMESTAMPTZ_ARRAY),
            (&column(rows, |row| row.district.as_deref()), Type::TEXT_ARRAY),
            (&column(rows, |row| Json(&row.metrics)), Type::JSONB_ARRAY),
            (&column(rows, |row| unless_empty(&row.metric_times)), Type::JSONB_ARRAY),
            (
                &column(rows, |row| row.position.map(|(time, _)| timestamp(time))),
                Type::TIMESTAMPTZ_ARRAY,
            ),
            (&column(rows, |row| position(row).map(|it| it.lon)), Type::FLOAT8_ARRAY),
            (&column(rows, |row| position(row).map(|it| it.lat)), Type::FLOAT8_ARRAY),
            (&column(rows, |row| geometry(position(row))), Type::BYTEA_ARRAY),
            (&column(rows, |row| device_id(&row.sensor_id).into_string()), Type::TEXT_ARRAY),
            (&column(rows, |row| row.profile.as_deref()), Type::TEXT_ARRAY),
        ];
        self.client.query_typed(&sql, &columns).await?.iter().map(|row| row.try_get(0)).collect()
    }

    async fn read_latest(&self, sensor_ids: &[String]) -> Result<Vec<Latest>, Error> {
        if sensor_ids.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT sensor_id, observed_at, received_at, district, profile, metrics, metric_times, positioned_at, {POSITION}
             FROM culvert.latest WHERE sensor_id = ANY ($1) ORDER BY sensor_id"
        );
        let rows = self.client.query_typed(&sql, &[(&sensor_ids, Type::TEXT_ARRAY)]).await?;
        let read = |row: &tokio_postgres::Row| {
            let positioned_at: Option<SystemTime> = row.try_get("positioned_at")?;
            Ok(Latest {
                sensor_id: row.try_get::<_, &str>("sensor_id")?.into(),
                observed_at: columns::read_time(row, "observed_at")?,
                received_at: columns::read_time(row, "received_at")?,
                district: columns::read_text(row, "district")?,
                profile: columns::read_text(row, "profile")?,
                metrics: columns::read_named(row, "metrics")?,
                metric_times: columns::read_named(row, "metric_times")?,
                position: positioned_at.map(Time::from).zip(columns::read_position(row)?),
            })
        };
        rows.iter().map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use culvert_model::{Reading, Value};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn arrival_order_does_not_matter(
            names in prop::collection::vec(prop::sample::subsequence(vec!["a", "b", "c"], 1..=3), 8),
            order in Just((0..8).collect::<Vec<usize>>()).prop_shuffle(),
        ) {
            let rows: Vec<_> = (0..).zip(names).map(|(time, names)| {
                let metrics = names.into_iter().map(|name| (name, Value::Long(time))).collect();
                let reading = Reading { observed_at: Time(time), metrics, ..Reading::default() };
                Row { received_at: Time(time), reading: Cow::Owned(reading) }
            }).collect();
            let one_by_one = (order.iter().filter_map(|index| Latest::of([&rows[*index]].into_iter())))
                .reduce(|held, fresh| Latest::merged(&held, &fresh));
            let newest: Metrics = rows.iter().flat_map(|row| row.reading.metrics.clone()).collect();
            prop_assert!(one_by_one == Latest::of(rows.iter().rev()));
            let packed = column(&rows, |row| Cow::Owned(Packed::from(row.clone())));
            prop_assert!(one_by_one == Latest::of(telling(&packed).iter()));
            prop_assert_eq!(one_by_one.unwrap().metrics, newest);
        }
    }
}
