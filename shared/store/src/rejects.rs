use culvert_model::{Fault, Rejected, Source, Time};
use futures_util::Stream;
use tokio_postgres::types::Type;
use tokio_postgres::{Error, Row};

use crate::Database;
use crate::columns::{Parameter, column, read_time, timestamp};

pub struct RejectQuery {
    pub since: Option<Time>,
    pub cause: Option<String>,
    /// Otherwise each message is a group of its own.
    pub is_grouped: bool,
}

pub struct RejectGroup {
    pub count: i64,
    pub first_received_at: Time,
    /// The newest.
    pub sample: Rejected,
}

/// Causes are the same if they differ only in numbers and quoted values. Each distinct reason goes
/// through the pattern once, and only the samples' payloads are read.
const GROUPED: &str = r#"
    , reasons AS (
        SELECT route, code, reason, count(*), min(received_at) AS first, max(received_at) AS last
        FROM chosen GROUP BY 1, 2, 3
    ), causes AS (
        SELECT route, sum(count)::bigint AS count, min(first) AS first, max(last) AS last,
               (array_agg(reason ORDER BY last DESC))[1] AS reason
        FROM reasons GROUP BY route, code, regexp_replace(reason, '(`[^`]*`)|"[^"]*"|[0-9]+', '\1', 'g')
    )
    SELECT count, first, sample.* FROM causes c, LATERAL (
        SELECT * FROM chosen WHERE received_at = c.last AND (route, reason) = (c.route, c.reason) LIMIT 1) sample
    ORDER BY count DESC, last DESC"#;

impl Database {
    pub async fn rejects(
        &self,
        query: &RejectQuery,
    ) -> Result<impl Stream<Item = Result<RejectGroup, Fault>>, Fault> {
        let each =
            "SELECT 1::bigint AS count, received_at AS first, * FROM chosen ORDER BY received_at";
        let sql = format!(
            "WITH chosen AS NOT MATERIALIZED (
                 SELECT * FROM culvert.rejects
                 WHERE NOT resolved AND received_at >= $1 AND ($2 = '' OR strpos(code || ': ' || reason, $2) > 0))
             {}",
            if query.is_grouped { GROUPED } else { each }
        );
        let (since, cause) = (
            timestamp(query.since.unwrap_or_default()),
            query.cause.as_deref().unwrap_or_default(),
        );
        let parameters: [Parameter<'_>; 2] = [(&since, Type::TIMESTAMPTZ), (&cause, Type::TEXT)];
        self.rows::<RejectGroup>(&sql, parameters.into(), |row| read_group(&row)).await
    }

    /// There is nowhere further to set a reject aside, so each is made storable.
    pub(crate) async fn write_rejects(&self, rejects: &[&Rejected]) -> Result<usize, Error> {
        if rejects.is_empty() {
            return Ok(0);
        }
        let sql = "
            INSERT INTO culvert.rejects AS held
                (received_at, ingress, part, mqtt_topic, route, code, reason, payload, payload_size, resolved)
            SELECT DISTINCT ON (1, 2, 3) * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
            ORDER BY 1, 2, 3, 10 DESC
            ON CONFLICT (received_at, ingress, part) DO UPDATE SET resolved = true
            WHERE excluded.resolved AND NOT held.resolved";
        let text = |text: &str| text.replace('\0', "\u{fffd}");
        let key = |key: &str| text(&key[..key.floor_char_boundary(400)]);
        let time = |time: Time| timestamp(time.clamp(Time(0), Time(i64::MAX / 64)));
        let columns: [Parameter<'_>; 10] = [
            (&column(rejects, |it| time(it.source.received_at)), Type::TIMESTAMPTZ_ARRAY),
            (&column(rejects, |it| key(&it.source.ingress)), Type::TEXT_ARRAY),
            (&column(rejects, |it| key(&it.part)), Type::TEXT_ARRAY),
            (&column(rejects, |it| text(&it.mqtt_topic)), Type::TEXT_ARRAY),
            (&column(rejects, |it| text(&it.route)), Type::TEXT_ARRAY),
            (&column(rejects, |it| text(&it.code)), Type::TEXT_ARRAY),
            (&column(rejects, |it| text(&it.reason)), Type::TEXT_ARRAY),
            (&column(rejects, |it| &it.payload), Type::BYTEA_ARRAY),
            (&column(rejects, |it| it.payload_size), Type::INT8_ARRAY),
            (&column(rejects, |it| it.resolved), Type::BOOL_ARRAY),
        ];
        Ok(self.client.execute_typed(sql, &columns).await? as usize)
    }
}

fn read_group(row: &Row) -> Result<RejectGroup, Error> {
    let sample = Rejected {
        source: Source {
            ingress: row.try_get::<_, &str>("ingress")?.into(),
            received_at: read_time(row, "received_at")?,
        },
        part: row.try_get("part")?,
        code: row.try_get::<_, &str>("code")?.into(),
        reason: row.try_get("reason")?,
        route: row.try_get("route")?,
        mqtt_topic: row.try_get("mqtt_topic")?,
        payload: row.try_get("payload")?,
        payload_size: row.try_get("payload_size")?,
        resolved: row.try_get("resolved")?,
    };
    Ok(RejectGroup {
        count: row.try_get("count")?,
        first_received_at: read_time(row, "first")?,
        sample,
    })
}
