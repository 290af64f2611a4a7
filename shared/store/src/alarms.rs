//! Operators' actions, and alarms as the commands show them.

use culvert_model::{Action, Fault, Time};
use futures_util::Stream;
use serde_json::Value;
use tokio_postgres::Error;
use tokio_postgres::types::Type;

use crate::columns::{Parameter, column, timestamp};
use crate::{Database, Written};

/// Which rows of `gis.alarm_history`.
#[derive(Default)]
pub struct AlarmQuery {
    /// Otherwise only those of `gis.active_alarms`.
    pub includes_closed: bool,
    pub since: Option<Time>,
    pub kind: Option<String>,
    pub district: Option<String>,
    /// An alarm's number or episode id, or a sensor's or asset's id.
    pub named: Option<String>,
}

impl Database {
    pub(crate) async fn write_actions(&self, actions: &[&Action]) -> Result<Written, Error> {
        let sql = "INSERT INTO culvert.actions (id, kind, taken_at, taken_by, note, episode_id, asset_id, district, starts_at, ends_at)
                   SELECT * FROM unnest($1, $2, $3, $4, $5, $6::uuid[], $7, $8, $9, $10) ON CONFLICT DO NOTHING";
        let episode_ids = column(actions, |it| it.episode_id.as_deref());
        let columns: [Parameter<'_>; 10] = [
            (&column(actions, |it| &it.id), Type::TEXT_ARRAY),
            (&column(actions, |it| it.kind.as_str()), Type::TEXT_ARRAY),
            (&column(actions, |it| timestamp(it.taken_at)), Type::TIMESTAMPTZ_ARRAY),
            (&column(actions, |it| &it.taken_by), Type::TEXT_ARRAY),
            (&column(actions, |it| &it.note), Type::TEXT_ARRAY),
            (&episode_ids, Type::TEXT_ARRAY),
            (&column(actions, |it| it.asset_id.as_deref()), Type::TEXT_ARRAY),
            (&column(actions, |it| it.district.as_deref()), Type::TEXT_ARRAY),
            (&column(actions, |it| it.starts_at.map(timestamp)), Type::TIMESTAMPTZ_ARRAY),
            (&column(actions, |it| it.ends_at.map(timestamp)), Type::TIMESTAMPTZ_ARRAY),
        ];
        self.lock_alarms().await?;
        let rows = self.client.execute_typed(sql, &columns).await? as usize;
        self.copy_acknowledgements(&episode_ids).await?;
        Ok(Written { rows, ..Written::default() })
    }

    /// On a replay an action and its episode can be in two sinks' transactions at once, and neither
    /// would see the other.
    pub(crate) async fn lock_alarms(&self) -> Result<(), Error> {
        self.client.batch_execute("SELECT pg_advisory_xact_lock(hashtext('culvert.alerts'))").await
    }

    /// The first acknowledgement of each stands, whichever of it and its episode was stored first.
    pub(crate) async fn copy_acknowledgements(
        &self,
        episode_ids: &[Option<&str>],
    ) -> Result<(), Error> {
        let sql = "
            UPDATE culvert.alerts SET acknowledged_at = taken_at, acknowledged_by = taken_by
            FROM (SELECT DISTINCT ON (episode_id) episode_id, taken_at, taken_by FROM culvert.actions
                  WHERE kind = 'acknowledge' AND episode_id = ANY ($1::uuid[]) ORDER BY episode_id, taken_at) first
            WHERE id = episode_id AND acknowledged_at IS DISTINCT FROM taken_at";
        self.client.execute_typed(sql, &[(&episode_ids, Type::TEXT_ARRAY)]).await.map(drop)
    }

    /// Unacknowledged first, then newest first, each as a JSON object.
    pub async fn alarms(
        &self,
        query: &AlarmQuery,
    ) -> Result<impl Stream<Item = Result<Value, Fault>>, Fault> {
        let sql = format!(
            "SELECT to_jsonb(a) - 'geom' || jsonb_build_object('evidence', (SELECT evidence FROM culvert.alerts WHERE key = a.id))
             FROM gis.{} a
             WHERE raised_at >= $1 AND kind = coalesce($2, kind) AND ($3 IS NULL OR district = $3)
               AND ($4 IS NULL OR $4 IN (id::text, episode_id, sensor_id, asset_id))
             ORDER BY acknowledged_at IS NOT NULL, raised_at DESC, id",
            if query.includes_closed { "alarm_history" } else { "active_alarms" }
        );
        let since = timestamp(query.since.unwrap_or_default());
        let parameters: [Parameter<'_>; 4] = [
            (&since, Type::TIMESTAMPTZ),
            (&query.kind, Type::TEXT),
            (&query.district, Type::TEXT),
            (&query.named, Type::TEXT),
        ];
        self.prepare_for_json().await?;
        self.values::<Value>(&sql, parameters.into()).await
    }
}
