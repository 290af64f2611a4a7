//! The register's projection, and reading assets from a user's own table.

use culvert_model::{Asset, Device, Entry, Fault, OrWait, Point, Position, Registration, Time};
use serde::Serialize;
use serde_json::Value;
use tokio_postgres::Error;
use tokio_postgres::types::{Json, Type};

use crate::columns::{Parameter, column, geometry, read_time, timestamp};
use crate::connect::DATABASE;
use crate::{Database, Written};

/// A record of the assets topic, with an asset's place in `gis.srid`.
#[derive(Serialize)]
pub struct Registered {
    pub registration: Registration,
    pub projected: Option<Point>,
}

pub struct Unassigned {
    pub sensor_id: String,
    pub first_seen_at: Time,
    pub last_seen_at: Time,
    pub sample: Value,
}

impl Database {
    /// Keeps the highest revision of each entry.
    pub(crate) async fn write_registrations(
        &self,
        registered: &[&Registered],
    ) -> Result<Written, Error> {
        // The sink and `culvert assets` both write, and keys are handed out in order.
        self.client
            .batch_execute("SELECT pg_advisory_xact_lock(hashtext('culvert.assets'))")
            .await?;
        let (mut assets, mut devices) = (Vec::new(), Vec::new());
        for Registered { registration: Registration { revision, entry }, projected } in registered {
            match entry {
                Entry::Asset(asset) => assets.push((*revision, asset, *projected)),
                Entry::Device(device) => devices.push((*revision, device)),
            }
        }
        let rows = self.write_assets(&assets).await? + self.write_devices(&devices).await?;
        Ok(Written { rows: rows as usize, ..Written::default() })
    }

    async fn write_assets(&self, rows: &[(i64, &Asset, Option<Point>)]) -> Result<u64, Error> {
        // A sequence would skip numbers on a replay, and so give a restored database other keys.
        let sql = "
            WITH offered AS (
                SELECT DISTINCT ON (asset_id) *, min(place) OVER (PARTITION BY asset_id) AS first_place
                FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) WITH ORDINALITY
                    AS a (asset_id, revision, name, district, depth_mm, retired_at, attributes, epsg, x, y, lon, lat, geom, place)
                ORDER BY asset_id, revision DESC)
            INSERT INTO culvert.assets AS held (asset_id, key, revision, name, district, depth_mm, retired_at,
                attributes, survey_epsg, survey_x, survey_y, lon, lat, geom)
            SELECT o.asset_id,
                coalesce(known.key, (SELECT coalesce(max(key), 0) FROM culvert.assets)
                                    + row_number() OVER (PARTITION BY known.key IS NULL ORDER BY first_place)),
                o.revision, o.name, o.district, o.depth_mm, o.retired_at, o.attributes, epsg, x, y, o.lon, o.lat, o.geom
            FROM offered o LEFT JOIN culvert.assets known USING (asset_id)
            WHERE known.revision IS NULL OR known.revision < o.revision
            ON CONFLICT (asset_id) DO UPDATE SET
                (revision, name, district, depth_mm, retired_at, attributes, survey_epsg, survey_x, survey_y, lon, lat, geom) =
                (excluded.revision, excluded.name, excluded.district, excluded.depth_mm, excluded.retired_at, excluded.attributes,
                 excluded.survey_epsg, excluded.survey_x, excluded.survey_y, excluded.lon, excluded.lat, excluded.geom)";
        let columns: [Parameter<'_>; 13] = [
            (&column(rows, |it| it.1.asset_id.as_str()), Type::TEXT_ARRAY),
            (&column(rows, |it| it.0), Type::INT8_ARRAY),
            (&column(rows, |it| it.1.name.as_deref()), Type::TEXT_ARRAY),
            (&column(rows, |it| it.1.district.as_deref()), Type::TEXT_ARRAY),
            (&column(rows, |it| it.1.depth_mm), Type::FLOAT8_ARRAY),
            (&column(rows, |it| it.1.retired_at.map(timestamp)), Type::TIMESTAMPTZ_ARRAY),
            (&column(rows, |it| Json(&it.1.attributes)), Type::JSONB_ARRAY),
            (&column(rows, |it| it.1.surveyed.epsg), Type::INT4_ARRAY),
            (&column(rows, |it| it.1.surveyed.x), Type::FLOAT8_ARRAY),
            (&column(rows, |it| it.1.surveyed.y), Type::FLOAT8_ARRAY),
            (&column(rows, |it| it.1.lon), Type::FLOAT8_ARRAY),
            (&column(rows, |it| it.1.lat), Type::FLOAT8_ARRAY),
            (
                &column(rows, |(_, asset, projected)| {
                    geometry(Some(Position {
                        lon: asset.lon,
                        lat: asset.lat,
                        projected: *projected,
                    }))
                }),
                Type::BYTEA_ARRAY,
            ),
        ];
        if rows.is_empty() { Ok(0) } else { self.client.execute_typed(sql, &columns).await }
    }

    async fn write_devices(&self, devices: &[(i64, &Device)]) -> Result<u64, Error> {
        if devices.is_empty() {
            return Ok(0);
        }
        let sql = "
            WITH newer AS (
                INSERT INTO culvert.devices AS held SELECT id, max(revision) FROM unnest($1, $2) AS d (id, revision) GROUP BY id
                ON CONFLICT (device_id) DO UPDATE SET revision = excluded.revision WHERE excluded.revision > held.revision
                RETURNING device_id, revision
            ), replaced AS (DELETE FROM culvert.installations i USING newer WHERE i.device_id = newer.device_id)
            SELECT min(place) - 1 FROM unnest($1, $2) WITH ORDINALITY AS d (device_id, revision, place)
            JOIN newer USING (device_id, revision) GROUP BY device_id";
        let keys: [Parameter<'_>; 2] = [
            (&column(devices, |it| it.1.device_id.as_str()), Type::TEXT_ARRAY),
            (&column(devices, |it| it.0), Type::INT8_ARRAY),
        ];
        let newer = self.client.query_typed(sql, &keys).await?;
        let rows: Vec<_> = (newer.iter().map(|row| devices[row.get::<_, i64>(0) as usize].1))
            .flat_map(|device| {
                device.installations.iter().map(move |installation| (device, installation))
            })
            .collect();
        let sql = "
            INSERT INTO culvert.installations (device_id, asset_id, installed_at, removed_at, height_mm, depth_mm, rezeroed_at, thresholds)
            SELECT device, asset, coalesce(since, '-infinity'), coalesce(until, 'infinity'), height, depth, rezeroed, thresholds
            FROM unnest($1, $2, $3, $4, $5, $6, $7, $8) AS i (device, asset, since, until, height, depth, rezeroed, thresholds)";
        let columns: [Parameter<'_>; 8] = [
            (&column(&rows, |it| it.0.device_id.as_str()), Type::TEXT_ARRAY),
            (&column(&rows, |it| it.1.asset_id.as_str()), Type::TEXT_ARRAY),
            (&column(&rows, |it| it.1.installed_at.map(timestamp)), Type::TIMESTAMPTZ_ARRAY),
            (&column(&rows, |it| it.1.removed_at.map(timestamp)), Type::TIMESTAMPTZ_ARRAY),
            (&column(&rows, |it| it.1.height_mm), Type::FLOAT8_ARRAY),
            (&column(&rows, |it| it.1.depth_mm), Type::FLOAT8_ARRAY),
            (
                &column(&rows, |it| it.1.rezeroed_at.last().copied().map(timestamp)),
                Type::TIMESTAMPTZ_ARRAY,
            ),
            (&column(&rows, |it| Json(&it.1.thresholds)), Type::JSONB_ARRAY),
        ];
        self.client.execute_typed(sql, &columns).await.map(|_| newer.len() as u64)
    }

    /// The planner knows nothing of a large import until this, or until autovacuum comes by.
    pub async fn analyze_assets(&self) -> Result<(), Fault> {
        self.client
            .batch_execute("ANALYZE culvert.assets, culvert.devices, culvert.installations")
            .await
            .or_wait_for(DATABASE)
    }

    pub async fn unassigned(&self) -> Result<Vec<Unassigned>, Fault> {
        let sql = "SELECT sensor_id, first_seen_at, last_seen_at, metrics FROM culvert.unassigned ORDER BY sensor_id";
        let read = |row: &tokio_postgres::Row| {
            Ok::<_, Error>(Unassigned {
                sensor_id: row.try_get("sensor_id")?,
                first_seen_at: read_time(row, "first_seen_at")?,
                last_seen_at: read_time(row, "last_seen_at")?,
                sample: row.try_get("metrics")?,
            })
        };
        self.client
            .query_typed(sql, &[])
            .await
            .and_then(|rows| rows.iter().map(read).collect())
            .or_wait_for(DATABASE)
    }

    /// Those of assets, and those that topics have named.
    pub async fn districts(&self) -> Result<Vec<String>, Fault> {
        let sql = "SELECT array_remove(ARRAY(SELECT district FROM culvert.assets UNION SELECT district FROM culvert.latest), NULL)";
        self.value(sql, &[]).await
    }

    /// A table or view as GeoJSON features in its own CRS, and that CRS's code, or 0.
    pub async fn features(
        &self,
        table: &str,
        geometry_column: Option<&str>,
    ) -> Result<(Vec<Value>, i32), Fault> {
        // The server quotes both names, so neither can be SQL.
        let sql = "SELECT attrelid::regclass::text, quote_ident(attname), attname::text FROM pg_attribute
                   WHERE attrelid = to_regclass($1) AND NOT attisdropped AND attname = coalesce($2, attname)
                     AND atttypid IN (to_regtype('geometry'), to_regtype('geography'))";
        let found = self
            .client
            .query_typed(sql, &[(&table, Type::TEXT), (&geometry_column, Type::TEXT)])
            .await
            .or_wait_for(DATABASE)?;
        let [names] = found.as_slice() else {
            let cause = format_args!("{table:?} is no table with one geometry column");
            return Err(Fault::fatal(
                cause,
                "Check its name, or choose a column with --geometry-column",
            ));
        };
        let [table, quoted, name] = [0, 1, 2].map(|index| names.get::<_, &str>(index));
        let sql = format!(
            "SELECT jsonb_build_object('geometry', ST_AsGeoJSON(t.{quoted}::geometry, 15, 0)::jsonb, 'properties', to_jsonb(t) - $1),
                    ST_SRID(t.{quoted}::geometry) FROM {table} t"
        );
        let rows =
            self.client.query_typed(&sql, &[(&name, Type::TEXT)]).await.or_wait_for(DATABASE)?;
        let mut srids = rows.iter().filter_map(|row| row.get::<_, Option<i32>>(1));
        let srid = srids.next().unwrap_or(0);
        if srids.any(|other| other != srid) {
            return Err(Fault::fatal(
                format_args!("{table} mixes SRIDs"),
                "Import a view that transforms them to one",
            ));
        }
        Ok((rows.iter().map(|row| row.get(0)).collect(), srid))
    }
}
