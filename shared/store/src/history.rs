//! Partitions, rollups and retention. The SQL functions that do the work are in the migrations.

use std::collections::BTreeSet;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use culvert_model::{Fault, OrWait, Time};
use tokio_postgres::Error;
use tokio_postgres::types::Type;

use crate::columns::{Parameter, column, timestamp};
use crate::connect::DATABASE;
use crate::{Database, Packed};

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;

/// 1970 to 2200. No partition is made for anything else.
pub(crate) const STORABLE: std::ops::Range<Time> = Time(0)..Time(84_006 * DAY);

impl Database {
    /// Outside the batch's transaction, so that the lock that attaching takes is brief.
    pub(crate) async fn ensure_partitions(&self, changes: &[&Packed]) -> Result<(), Error> {
        let mut new_days = Vec::new();
        {
            let mut ensured = self.ensured_days.lock().unwrap_or_else(PoisonError::into_inner);
            let times =
                changes.iter().map(|it| it.observed_at).filter(|time| STORABLE.contains(time));
            new_days.extend(
                times
                    .map(|time| time.0 / DAY)
                    .filter(|day| ensured.insert(*day))
                    .map(|day| timestamp(Time(day * DAY))),
            );
        }
        if new_days.is_empty() {
            return Ok(());
        }
        let sql = "SELECT culvert.ensure_partition(day) FROM unnest($1) day";
        self.client.execute_typed(sql, &[(&new_days, Type::TIMESTAMPTZ_ARRAY)]).await.map(drop)
    }

    /// Retention has passed everything before this.
    pub(crate) async fn horizon(&self) -> Result<Time, Error> {
        let sql = "SELECT greatest(dropped_before, 'epoch') AS horizon FROM culvert.housekeeping";
        crate::columns::read_time(&self.client.query_typed_one(sql, &[]).await?, "horizon")
    }

    /// Says which rollups no longer hold. `keys` are sorted.
    pub(crate) async fn mark_stale<'a>(
        &self,
        keys: impl Iterator<Item = (&'a str, Time)>,
    ) -> Result<(), Error> {
        let mut hours: Vec<_> =
            keys.map(|(sensor_id, time)| (sensor_id, time.0.div_euclid(HOUR))).collect();
        hours.dedup();
        if hours.is_empty() {
            return Ok(());
        }
        let sql = "INSERT INTO culvert.stale_hours (hour, sensor_ids)
                   SELECT hour, array_agg(id) FROM unnest($1, $2) AS stale (id, hour) GROUP BY hour";
        let columns: [Parameter<'_>; 2] = [
            (&column(&hours, |it| it.0), Type::TEXT_ARRAY),
            (&column(&hours, |it| timestamp(Time(it.1 * HOUR))), Type::TIMESTAMPTZ_ARRAY),
        ];
        self.client.execute_typed(sql, &columns).await.map(drop)
    }

    /// Tells maps to refresh, at commit, unless any sink has within a second. Returns whether it did.
    pub(crate) async fn notify_maps(&self) -> Result<bool, Error> {
        let notified_at = || self.notified_at.lock().unwrap_or_else(PoisonError::into_inner);
        if notified_at().is_some_and(|at| at.elapsed() < Duration::from_secs(1)) {
            return Ok(false);
        }
        let sql = "
            WITH due AS (SELECT is_only_row FROM culvert.housekeeping
                         WHERE notified_at NOT BETWEEN clock_timestamp() - interval '1 s' AND clock_timestamp() FOR UPDATE SKIP LOCKED)
            UPDATE culvert.housekeeping SET notified_at = clock_timestamp() FROM due RETURNING pg_notify('qgis', '')::text";
        let is_sent = self.client.execute_typed(sql, &[]).await? > 0;
        *notified_at() = is_sent.then(Instant::now);
        Ok(is_sent)
    }

    /// One step of upkeep, on a connection of its own. Returns whether more is waiting.
    pub async fn keep_house(
        &self,
        silent_after: Duration,
        retention: Option<Duration>,
    ) -> Result<bool, Fault> {
        self.check_whole().await?;
        let step = async {
            let (silent_after, retention) =
                (silent_after.as_secs_f64(), retention.map(|kept| kept.as_secs_f64()));
            let sql = "UPDATE culvert.housekeeping SET silent_after = make_interval(secs => $1) WHERE silent_after <> make_interval(secs => $1)";
            self.client.execute_typed(sql, &[(&silent_after, Type::FLOAT8)]).await?;
            // A reader can hold up the drop, which must not hold up the rollups.
            if self.client.query_typed_one("SELECT culvert.settle_hour()", &[]).await?.try_get(0)? {
                return Ok(true);
            }
            let sql = "SELECT culvert.drop_history(make_interval(secs => $1)) WHERE $1 IS NOT NULL";
            self.client.execute_typed(sql, &[(&retention, Type::FLOAT8)]).await.map(|_| false)
        };
        step.await.or_wait_for(DATABASE)
    }
}

pub(crate) type Days = std::sync::Mutex<BTreeSet<i64>>;
