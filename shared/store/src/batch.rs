//! One transaction: rows, and the offsets that they stand for.
//!
//! Statements in one `join!` share a round trip. They run in order, so the first error is the cause.

use std::ops::AddAssign;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use culvert_model::{Action, Episode, Fault, OrWait, RejectCode, Rejected, Source, Time};
use futures_util::join;
use serde::Serialize;
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

use crate::connect::DATABASE;
use crate::history::STORABLE;
use crate::observations::Keys;
use crate::{Database, Move, Operation, Packed, Registered, Statement, UserRow, UserRows};

/// The lock timeout is under PostgreSQL's deadlock check, so the sink gives way to a restore.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '900ms'; SET LOCAL statement_timeout = '60s';
    SET LOCAL idle_in_transaction_session_timeout = '15s'; SET LOCAL jit = off;
    SET CONSTRAINTS ALL IMMEDIATE";

const DEADLINE: Duration = Duration::from_secs(120);

/// Records of one partition, in log order.
#[derive(Default)]
pub struct Batch {
    pub changes: Vec<Packed>,
    pub episodes: Vec<Episode>,
    pub rejects: Vec<Rejected>,
    pub registered: Vec<Registered>,
    pub actions: Vec<Action>,
    pub user_rows: Vec<UserRows>,
}

impl Batch {
    /// About what its readings take in the table.
    pub fn reading_bytes(&self) -> usize {
        self.changes.iter().map(|change| 64 + change.metrics.len()).sum()
    }
}

#[derive(Default)]
pub struct Written {
    pub rows: usize,
    pub conflicts: usize,
    /// Readings that retention has passed.
    pub expired: usize,
    /// What the database would not take, and is now in `culvert.rejects`.
    pub refused: Vec<Rejected>,
}

impl AddAssign for Written {
    fn add_assign(&mut self, other: Written) {
        self.rows += other.rows;
        self.conflicts += other.conflicts;
        self.expired += other.expired;
        self.refused.extend(other.refused);
    }
}

impl Database {
    pub async fn write(&self, batches: &[Batch], moves: &[Move]) -> Result<Written, Fault> {
        let transaction = async {
            let changes = by_key(batches.iter().flat_map(|it| &it.changes));
            self.ensure_partitions(&changes).await.or_wait_for(DATABASE)?;
            let horizon = self.begin(moves).await?;
            let written = self.write_rows(changes, horizon, batches).await.or_wait_for(DATABASE)?;
            let is_owed = self.owes_notice.swap(false, Relaxed) || written.rows > 0;
            let is_sent = is_owed && self.notify_maps().await.or_wait_for(DATABASE)?;
            self.owes_notice.fetch_or(is_owed && !is_sent, Relaxed);
            self.client.batch_execute("COMMIT").await.or_wait_for(DATABASE)?;
            Ok(written)
        };
        tokio::time::timeout(DEADLINE, transaction).await.or_wait_for(DATABASE)?
    }

    /// For a connection that may stay idle, and so would not tell maps of its last change.
    pub fn leave_notice_to(&self, other: &Database) {
        other.owes_notice.fetch_or(self.owes_notice.swap(false, Relaxed), Relaxed);
    }

    /// Returns retention's horizon.
    async fn begin(&self, moves: &[Move]) -> Result<Time, Fault> {
        // Alone, for if it failed, offsets that were sent behind it would commit without their rows.
        self.client.batch_execute(BEGIN).await.or_wait_for(DATABASE)?;
        // The offsets' locks hold off a restore that begins after the check.
        let (moved, whole, horizon) =
            join!(self.move_offsets(moves), self.check_whole(), self.horizon());
        moved.and(whole).and(horizon.or_wait_for(DATABASE))
    }

    async fn write_rows(
        &self,
        changes: Vec<&Packed>,
        horizon: Time,
        batches: &[Batch],
    ) -> Result<Written, Error> {
        let mut written = self.write_changes(changes, horizon).await?;
        let registered = all(batches, |it| &it.registered);
        written += self.isolating(&registered, |some| self.write_registrations(some)).await?;
        let episodes = all(batches, |it| &it.episodes);
        written += self.isolating(&episodes, |some| self.write_episodes(some)).await?;
        let actions = all(batches, |it| &it.actions);
        written += self.isolating(&actions, |some| self.write_actions(some)).await?;
        for user_rows in all(batches, |it| &it.user_rows) {
            written += self.write_to_user_table(user_rows).await?;
        }
        let mut rejects = all(batches, |it| &it.rejects);
        rejects.extend(&written.refused);
        written.rows += self.write_rejects(&rejects).await?;
        Ok(written)
    }

    async fn write_changes(
        &self,
        mut changes: Vec<&Packed>,
        horizon: Time,
    ) -> Result<Written, Error> {
        if changes.is_empty() {
            return Ok(Written::default());
        }
        let mut written = Written::default();
        changes.retain(|change| {
            match change.observed_at {
                time if !STORABLE.contains(&time) => {
                    written.refused.push(change.refused("its time is out of range"))
                }
                time if time < horizon => written.expired += 1,
                _ => return true,
            }
            false
        });
        let may_be_new = !self.expects_repeats.load(Relaxed)
            && changes.iter().all(|it| it.operation == Operation::Merge);
        let shortcut = may_be_new.then(|| self.write_observations(&changes, Keys::AssumedNew));
        let write = |some| self.write_observations(some, Keys::LookedUp);
        written += self.trying_first(shortcut, &changes, write).await?;
        Ok(written)
    }

    async fn write_to_user_table(&self, user_rows: &UserRows) -> Result<Written, Error> {
        let Statement { sql, for_new_keys, expects_repeats } = &*user_rows.statement;
        let rows = Vec::from_iter(&user_rows.rows);
        let shortcut = for_new_keys.as_ref().filter(|_| !expects_repeats.load(Relaxed));
        let shortcut = shortcut.map(|sql| self.write_user_rows(sql, &rows));
        let written =
            self.trying_first(shortcut, &rows, |some| self.write_user_rows(sql, some)).await?;
        expects_repeats.store(written.rows < rows.len(), Relaxed);
        Ok(written)
    }

    /// The shortcut writes all the items at once, and is undone if the database refuses any.
    async fn trying_first<'a, T: Refusable, F: Future<Output = Result<Written, Error>>>(
        &self,
        shortcut: Option<F>,
        items: &'a [&'a T],
        write: impl Fn(&'a [&'a T]) -> F,
    ) -> Result<Written, Error> {
        if let Some(shortcut) = shortcut
            && let Ok(written) = self.attempt::<T>(shortcut).await?
        {
            return Ok(written);
        }
        self.isolating(items, write).await
    }

    /// Halves what the database refuses until the bad items stand alone, and sets those aside.
    async fn isolating<'a, T: Refusable, F: Future<Output = Result<Written, Error>>>(
        &self,
        items: &'a [&'a T],
        write: impl Fn(&'a [&'a T]) -> F,
    ) -> Result<Written, Error> {
        let (mut written, mut to_do) = (Written::default(), vec![items]);
        while let Some(items) = to_do.pop().filter(|items| !items.is_empty()) {
            match (self.attempt::<T>(write(items)).await?, items) {
                (Ok(part), _) => written += part,
                (Err(reason), [item]) => written.refused.push(item.refused(&reason)),
                (Err(_), _) => {
                    let (first, second) = items.split_at(items.len() / 2);
                    to_do.extend([second, first]);
                }
            }
        }
        Ok(written)
    }

    /// The inner error is the database's reason for refusing the data, with the write undone.
    async fn attempt<T: Refusable>(
        &self,
        write: impl Future<Output = Result<Written, Error>>,
    ) -> Result<Result<Written, String>, Error> {
        let (saved, written) = join!(self.client.batch_execute("SAVEPOINT attempt"), write);
        saved?;
        match written {
            Ok(written) => self.client.batch_execute("RELEASE attempt").await.map(|()| Ok(written)),
            Err(error) => {
                let Some(reason) = refusal::<T>(&error) else { return Err(error) };
                self.client.batch_execute("ROLLBACK TO attempt; RELEASE attempt").await?;
                Ok(Err(reason))
            }
        }
    }
}

fn all<T>(batches: &[Batch], part: impl Fn(&Batch) -> &Vec<T>) -> Vec<&T> {
    batches.iter().flat_map(part).collect()
}

/// Each key keeps its log order. Sinks then lock rows in one order, and fill index pages in turn.
fn by_key<'a>(changes: impl Iterator<Item = &'a Packed>) -> Vec<&'a Packed> {
    // Comparing text for every change would cost more than the rest of the write.
    let mut by_sensor = foldhash::HashMap::<&str, Vec<&Packed>>::default();
    for change in changes {
        by_sensor.entry(&change.sensor_id).or_default().push(change);
    }
    let mut sensors: Vec<_> = by_sensor.into_iter().collect();
    sensors.sort_unstable_by_key(|(sensor_id, _)| *sensor_id);
    sensors.iter_mut().for_each(|(_, changes)| changes.sort_by_key(|it| it.observed_at));
    sensors.into_iter().flat_map(|(_, changes)| changes).collect()
}

/// Bad values, broken constraints, size limits and a trigger's `RAISE`. All else is an outage.
fn refusal<T: Refusable>(error: &Error) -> Option<String> {
    let error = error.as_db_error()?;
    let is_about_data = T::CODES.iter().any(|class| error.code().code().starts_with(class));
    // A missing partition is the one broken constraint that has no name, and is made on the retry.
    let lacks_partition = *error.code() == SqlState::CHECK_VIOLATION
        && error.constraint().is_none()
        && error.schema().is_none_or(|schema| schema == "culvert");
    (is_about_data && !lacks_partition).then(|| error.message().to_owned())
}

trait Refusable {
    /// How the SQLSTATEs begin that blame the data.
    const CODES: &[&str] = &["22", "23", "54000", "P0001"];

    fn refused(&self, reason: &str) -> Rejected;
}

impl Refusable for Packed {
    fn refused(&self, reason: &str) -> Rejected {
        let part = format!("{} {}", self.observed_at, self.sensor_id);
        refused(self.source.clone(), part, &self.reading(), reason)
    }
}

impl Refusable for Registered {
    fn refused(&self, reason: &str) -> Rejected {
        let source =
            Source { ingress: "assets".into(), received_at: Time(self.registration.revision) };
        refused(source, self.registration.entry.key().into(), self, reason)
    }
}

impl Refusable for Action {
    fn refused(&self, reason: &str) -> Rejected {
        refused(
            Source { ingress: "actions".into(), received_at: self.taken_at },
            self.id.clone(),
            self,
            reason,
        )
    }
}

impl Refusable for UserRow {
    /// The types of a user's table have parsers of their own, which fail in many classes.
    const CODES: &[&str] = &["0A", "21", "22", "23", "27", "42601", "44", "54", "P0", "XX000"];

    fn refused(&self, reason: &str) -> Rejected {
        self.message.for_part(&self.part, RejectCode::RefusedByDatabase.because(reason))
    }
}

impl Refusable for Episode {
    fn refused(&self, reason: &str) -> Rejected {
        let source = Source { ingress: "alerts".into(), received_at: self.reported_at };
        refused(source, format!("{} {}", self.revision, self.id), self, reason)
    }
}

fn refused(source: Source, part: String, record: &impl Serialize, reason: &str) -> Rejected {
    let json = serde_json::to_vec(record).unwrap_or_default();
    Rejected { part, ..Rejected::new(source, &json, RejectCode::RefusedByDatabase.because(reason)) }
}
