//! What `audit`, `status`, `gaps` and `explain` ask of the database.

use std::borrow::Cow;

use culvert_model::{Fault, OrWait, Reading, Time};
use futures_util::Stream;
use serde_json::Value;
use tokio_postgres::types::Type;

use crate::Database;
use crate::columns::{Parameter, column, timestamp};
use crate::connect::DATABASE;
use crate::merge::{self, Change};

/// How the table stands to what the log says of one key.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Stored,
    /// A message that came after the log was read has changed the row.
    Overtaken,
    Expired,
    Refused,
    Missing,
    Different,
}

/// The row that one key's changes leave, with when its newest message was received.
pub fn merged<'a>(changes: &[&'a Change]) -> Option<(Time, Cow<'a, Reading>)> {
    merge::apply(None, changes.iter().copied(), &mut 0).map(|row| (row.received_at, row.reading))
}

impl Database {
    /// For each key's changes, in log order.
    pub async fn standings(&self, by_key: &[Vec<&Change>]) -> Result<Vec<Standing>, Fault> {
        let horizon = self.horizon().await.or_wait_for(DATABASE)?;
        let storable = |changes: &&Vec<&Change>| {
            crate::history::STORABLE.contains(&changes[0].key().1)
                && !changes[0].key().0.contains('\0')
        };
        let keys: Vec<_> = by_key.iter().filter(storable).map(|changes| changes[0].key()).collect();
        let rows = self.stored_rows(&keys).await.or_wait_for(DATABASE)?;
        let standing = |changes: &Vec<&Change>| {
            let (sensor_id, observed_at) = changes[0].key();
            match (merged(changes), rows.get(&(sensor_id.into(), observed_at))) {
                _ if observed_at < horizon => Standing::Expired,
                (None, None) => Standing::Stored,
                (Some(_), None) => Standing::Missing,
                (Some((_, wanted)), Some(row)) if holds(&row.reading, &wanted) => Standing::Stored,
                (Some((at, _)), Some(row)) if row.received_at > at => Standing::Overtaken,
                _ => Standing::Different,
            }
        };
        let mut standings = column(by_key, standing);
        let absent: Vec<_> =
            (0..by_key.len()).filter(|index| standings[*index] == Standing::Missing).collect();
        let last = |index: &usize| by_key[*index][by_key[*index].len() - 1];
        let sql = "SELECT place FROM unnest($1, $2) WITH ORDINALITY AS wanted (at, part, place)
                   WHERE EXISTS (SELECT FROM culvert.rejects r WHERE received_at = at AND starts_with(r.part, wanted.part))";
        let parameters: [Parameter<'_>; 2] = [
            (
                &column(&absent, |index| timestamp(last(index).source.received_at)),
                Type::TIMESTAMPTZ_ARRAY,
            ),
            (
                &column(&absent, |index| format!("{} ", last(index).reading.observed_at)),
                Type::TEXT_ARRAY,
            ),
        ];
        for row in self.client.query_typed(sql, &parameters).await.or_wait_for(DATABASE)? {
            standings[absent[row.get::<_, i64>(0) as usize - 1]] = Standing::Refused;
        }
        Ok(standings)
    }

    pub async fn unresolved_rejects(&self) -> Result<i64, Fault> {
        let sql = "SELECT count(*) FROM culvert.rejects WHERE NOT resolved";
        self.value(sql, &[]).await
    }

    pub async fn frames_missed(&self, since: Time, until: Time) -> Result<u64, Fault> {
        let span: [Parameter<'_>; 2] =
            [(&timestamp(since), Type::TIMESTAMPTZ), (&timestamp(until), Type::TIMESTAMPTZ)];
        self.prepare_for_json().await?;
        let frames: f64 = self.value(include_str!("../sql/frames_missed.sql"), &span).await?;
        Ok(frames as u64)
    }

    /// Each as a JSON object.
    pub async fn gaps(
        &self,
        since: Time,
        until: Time,
        sensor_or_asset: Option<&str>,
    ) -> Result<impl Stream<Item = Result<Value, Fault>>, Fault> {
        let (since, until) = (timestamp(since), timestamp(until));
        let parameters: [Parameter<'_>; 3] = [
            (&since, Type::TIMESTAMPTZ),
            (&until, Type::TIMESTAMPTZ),
            (&sensor_or_asset, Type::TEXT),
        ];
        self.prepare_for_json().await?;
        self.values::<Value>(include_str!("../sql/gaps.sql"), parameters.into()).await
    }

    pub async fn explain(&self, sensor_id: &str) -> Result<Value, Fault> {
        self.prepare_for_json().await?;
        self.value(include_str!("../sql/explain.sql"), &[(&sensor_id, Type::TEXT)]).await
    }
}

/// A row may also hold what came in messages that Kafka no longer has.
fn holds(row: &Reading, wanted: &Reading) -> bool {
    let place = |reading: &Reading| reading.position.map(|at| (at.lon, at.lat));
    wanted.metrics.iter().all(|(name, value)| row.metrics.get(name) == Some(value))
        && wanted.flags.iter().all(|(name, why)| row.flags.get(name) == Some(why))
        && (wanted.position.is_none() || place(row) == place(wanted))
}
