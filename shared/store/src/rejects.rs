use culvert_model::{Rejected, Time};
use tokio_postgres::Error;
use tokio_postgres::types::Type;

use crate::Database;
use crate::columns::{Parameter, column, timestamp};

impl Database {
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
