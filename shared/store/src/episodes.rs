use culvert_model::Episode;
use tokio_postgres::Error;
use tokio_postgres::types::{Json, Type};

use crate::columns::{Parameter, column, timestamp};
use crate::{Database, Written};

impl Database {
    /// Keeps the highest revision of each episode.
    pub(crate) async fn write_episodes(&self, episodes: &[&Episode]) -> Result<Written, Error> {
        let sql = "
            WITH newest AS (
                SELECT DISTINCT ON (id) * FROM unnest($1::uuid[], $2, $3, $4, $5, $6, $7, $8, $9, $10)
                    AS e (id, revision, kind, sensor_id, district, raised_at, cleared_at, reported_at, evidence, withdrawn)
                ORDER BY id, revision DESC
            ), withdrawn AS (
                DELETE FROM culvert.alerts held USING newest
                WHERE newest.withdrawn AND held.id = newest.id AND held.revision < newest.revision
            )
            INSERT INTO culvert.alerts AS held
                (id, key, revision, kind, sensor_id, district, raised_at, cleared_at, reported_at, evidence)
            -- A default would use up a key on every revision and replay.
            SELECT id, coalesce((SELECT key FROM culvert.alerts known WHERE known.id = newest.id), nextval('culvert.alerts_key_seq')),
                revision, kind, sensor_id, district, raised_at, cleared_at, reported_at, evidence
            FROM newest WHERE NOT withdrawn
            ON CONFLICT (id) DO UPDATE SET
                revision = excluded.revision, district = coalesce(excluded.district, held.district),
                raised_at = excluded.raised_at, cleared_at = excluded.cleared_at, evidence = excluded.evidence
            WHERE excluded.revision > held.revision";
        let columns: [Parameter<'_>; 10] = [
            (&column(episodes, |it| &it.id), Type::TEXT_ARRAY),
            (&column(episodes, |it| it.revision), Type::INT8_ARRAY),
            (&column(episodes, |it| it.kind.as_str()), Type::TEXT_ARRAY),
            (&column(episodes, |it| it.sensor_id.as_str()), Type::TEXT_ARRAY),
            (&column(episodes, |it| it.district.as_deref()), Type::TEXT_ARRAY),
            (&column(episodes, |it| timestamp(it.raised_at)), Type::TIMESTAMPTZ_ARRAY),
            (&column(episodes, |it| it.cleared_at.map(timestamp)), Type::TIMESTAMPTZ_ARRAY),
            (&column(episodes, |it| timestamp(it.reported_at)), Type::TIMESTAMPTZ_ARRAY),
            (&column(episodes, |it| Json(&it.evidence)), Type::JSONB_ARRAY),
            (&column(episodes, |it| it.withdrawn), Type::BOOL_ARRAY),
        ];
        self.lock_alarms().await?;
        let rows = self.client.execute_typed(sql, &columns).await? as usize;
        self.copy_acknowledgements(&column(episodes, |it| Some(it.id.as_str()))).await?;
        Ok(Written { rows, ..Written::default() })
    }
}
