//! The GIS layers as the console reads them, with no more rights than its role has.

use std::time::Duration;

use culvert_model::{Fault, OrWait, Time};
use futures_util::Stream;
use serde_json::Value;
use tokio_postgres::types::Type;

use crate::Database;
use crate::columns::{Parameter, timestamp};
use crate::connect::DATABASE;

/// The columns of `gis.observations` that are charted.
pub const CHARTED: [&str; 7] =
    ["tilt_deg", "water_mm", "distance_mm", "battery_v", "battery_pct", "temp_c", "rssi_dbm"];

const HOUR: Duration = Duration::from_hours(1);

/// About as many as a chart is wide.
const BUCKETS: u32 = 720;

/// A longer range is read from the hourly rollups.
const LONGEST_RAW: Duration = Duration::from_hours(7 * 24);

const CHOSEN: &str = "
    ($1 IS NULL OR longitude BETWEEN $1[1] AND $1[3] AND latitude BETWEEN $1[2] AND $1[4])
    AND ($2 IS NULL OR district = $2) AND ($3 IS NULL OR asset_id = $3)
    AND ($4 IS NULL OR strpos(lower(asset_id), lower($4)) > 0 OR strpos(lower(name), lower($4)) > 0)";

#[derive(Clone, Copy)]
pub enum Layer {
    Assets,
    Alarms,
    AlarmHistory,
    Maintenance,
}

#[derive(Default)]
pub struct Selection {
    /// West, south, east and north, in degrees.
    pub bbox: Option<Vec<f64>>,
    pub district: Option<String>,
    pub asset_id: Option<String>,
    /// Part of an asset's id or name.
    pub text: Option<String>,
}

impl Selection {
    fn parameters(&self) -> [Parameter<'_>; 4] {
        [
            (&self.bbox, Type::FLOAT8_ARRAY),
            (&self.district, Type::TEXT),
            (&self.asset_id, Type::TEXT),
            (&self.text, Type::TEXT),
        ]
    }
}

/// A connection whose unqualified names are the layers that its role may read.
pub struct Layers(pub Database);

impl Layers {
    pub async fn connect(url: &str) -> Result<Layers, Fault> {
        let database = Database::connect(url).await?;
        database.prepare_for_json().await?;
        // A schema that the role may not use is passed over.
        let settings = "SET search_path = gis, gis_district; SET default_transaction_read_only = on; SET statement_timeout = '5min'";
        database.client.batch_execute(settings).await.or_wait_for(DATABASE)?;
        Ok(Layers(database))
    }

    pub fn is_closed(&self) -> bool {
        self.0.client.is_closed()
    }

    /// How many assets there are, where, and in which districts.
    pub async fn extent(&self) -> Result<Value, Fault> {
        let sql = "
            SELECT json_build_object(
                'assets', coalesce(sum(count), 0),
                'districts', coalesce(array_agg(district ORDER BY district) FILTER (WHERE district IS NOT NULL), '{}'),
                'bbox', CASE WHEN count(*) > 0 THEN ARRAY[min(west), min(south), max(east), max(north)] END)
            FROM (SELECT district, count(*), min(longitude) west, min(latitude) south, max(longitude) east, max(latitude) north
                  FROM asset_status GROUP BY 1) d";
        self.0.value(sql, &[]).await
    }

    /// Each as the text of a GeoJSON feature.
    pub async fn features(
        &self,
        layer: Layer,
        selection: &Selection,
        limit: Option<i64>,
        offset: i64,
    ) -> Result<impl Stream<Item = Result<String, Fault>> + use<>, Fault> {
        let (view, order) = match layer {
            Layer::Assets => ("asset_status", "id"),
            Layer::Alarms => (
                "active_alarms",
                "array_position('{unacknowledged,returned,acknowledged}', state), raised_at DESC, id",
            ),
            Layer::AlarmHistory => ("alarm_history", "raised_at DESC, id"),
            Layer::Maintenance => ("maintenance_due", "days_left, id"),
        };
        // Ids first, so that no state is worked out for a row on another page.
        let sql = format!(
            "SELECT json_build_object('type', 'Feature', 'id', id, 'properties', to_jsonb(l) - 'geom', 'geometry',
                 CASE WHEN longitude IS NOT NULL THEN json_build_object('type', 'Point', 'coordinates', ARRAY[longitude, latitude]) END)::text
             FROM {view} l WHERE id = ANY (ARRAY(SELECT id FROM {view} WHERE {CHOSEN} ORDER BY {order} LIMIT $5 OFFSET $6))
             ORDER BY {order}"
        );
        let page: [Parameter<'_>; 2] = [(&limit, Type::INT8), (&offset, Type::INT8)];
        self.0.values(&sql, selection.parameters().into_iter().chain(page).collect()).await
    }

    /// The assets in each cell of a grid, for a map that is too wide to show them singly.
    pub async fn clusters(
        &self,
        selection: &Selection,
        cell_deg: f64,
    ) -> Result<impl Stream<Item = Result<String, Fault>> + use<>, Fault> {
        let sql = format!(
            "SELECT json_build_object('type', 'Feature', 'properties', json_build_object('count', count(*)), 'geometry',
                 json_build_object('type', 'Point', 'coordinates', ARRAY[avg(longitude), avg(latitude)]))::text
             FROM asset_status WHERE {CHOSEN}
             GROUP BY floor(longitude / $5), floor(degrees(asinh(tan(radians(latitude)))) / $5)"
        );
        let cell: Parameter<'_> = (&cell_deg, Type::FLOAT8);
        self.0.values(&sql, selection.parameters().into_iter().chain([cell]).collect()).await
    }

    pub async fn has_episode(&self, episode_id: &str) -> Result<bool, Fault> {
        let sql = "SELECT EXISTS (SELECT FROM alarm_history WHERE episode_id = $1)";
        self.0.value(sql, &[(&episode_id, Type::TEXT)]).await
    }

    /// For each metric, the least, mean and greatest value in every step that has one.
    pub async fn chart(&self, asset_id: &str, since: Time, until: Time) -> Result<Value, Fault> {
        let (range, pairs) =
            (until.since(since), CHARTED.map(|name| format!("('{name}', {name})")).join(", "));
        let (unit, values) = if range > LONGEST_RAW {
            (HOUR, "SELECT hour AS time, metric, min, mean, max, count FROM hourly_values
                    WHERE asset_id = $1 AND hour > $2 - interval '1 hour' AND hour < $3 AND metric = ANY ($5)".to_owned())
        } else {
            (Duration::from_secs(1), format!(
                "SELECT observed_at AS time, metric, value AS min, value AS mean, value AS max, 1 AS count
                 FROM observations, LATERAL (VALUES {pairs}) m (metric, value)
                 WHERE asset_id = $1 AND observed_at >= $2 AND observed_at < $3 AND value IS NOT NULL"))
        };
        let step = (range / BUCKETS).div_duration_f64(unit).ceil().max(1.0) * unit.as_secs_f64();
        let sql = format!(
            "SELECT json_build_object('step_s', $4, 'series', coalesce(json_object_agg(metric, series), '{{}}')) FROM (
                 SELECT metric, json_build_object('time', array_agg(time ORDER BY time), 'min', array_agg(min ORDER BY time),
                     'mean', array_agg(mean ORDER BY time), 'max', array_agg(max ORDER BY time)) AS series
                 FROM (SELECT metric, floor(date_part('epoch', time) / $4) * $4 AS time, min(min), max(max),
                              sum(mean * count) / sum(count) AS mean
                       FROM ({values}) v GROUP BY 1, 2) steps
                 GROUP BY metric) metrics"
        );
        let parameters: [Parameter<'_>; 5] = [
            (&asset_id, Type::TEXT),
            (&timestamp(since), Type::TIMESTAMPTZ),
            (&timestamp(until), Type::TIMESTAMPTZ),
            (&step, Type::FLOAT8),
            (&CHARTED.as_slice(), Type::TEXT_ARRAY),
        ];
        self.0.value(&sql, &parameters).await
    }

    /// An asset's rows of `gis.observations`, each as a JSON object.
    pub async fn readings(
        &self,
        asset_id: &str,
        since: Time,
        until: Time,
    ) -> Result<impl Stream<Item = Result<Value, Fault>> + use<>, Fault> {
        let sql = "SELECT to_jsonb(o) - 'geom' FROM observations o WHERE asset_id = $1 AND observed_at >= $2 AND observed_at < $3 ORDER BY observed_at";
        let (since, until) = (timestamp(since), timestamp(until));
        let parameters: [Parameter<'_>; 3] =
            [(&asset_id, Type::TEXT), (&since, Type::TIMESTAMPTZ), (&until, Type::TIMESTAMPTZ)];
        self.0.values(sql, parameters.into()).await
    }
}
