//! The two replays. Each appends a replace or a retract where a key's row should be another.

use std::borrow::Cow;
use std::hash::BuildHasher;

use culvert_model::{Body, Event, Reading, RejectCode, Rejected, Replace, Retract, Source, Time};
use culvert_runtime::kafka::{Outbox, Output};
use culvert_store::{Change, Operation, merged};
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::Logs;
use crate::ledger::{self, Item, Ledger, Role};

#[derive(Default, Serialize)]
pub struct Repairs {
    pub rows_written: u64,
    pub rows_removed: u64,
    pub rejects_resolved: u64,
    /// Messages that today's settings reject. Any rows that they gave stay.
    pub unreadable: u64,
    /// Repaired before, and made in part of messages outside the scope, so their parts are unknown.
    pub rows_needing_a_wider_scope: u64,
}

struct Writer {
    outbox: Outbox,
    readings: Output<Event>,
    rejects: Output<Rejected>,
    is_dry_run: bool,
    counts: Repairs,
}

impl Writer {
    fn new(logs: &Logs<'_>, is_dry_run: bool) -> anyhow::Result<Writer> {
        let mut outbox = Outbox::new(logs.service);
        let (readings, rejects) = (
            outbox.output(logs.readings.topic.clone())?,
            outbox.output(logs.rejects.topic.clone())?,
        );
        Ok(Writer { outbox, readings, rejects, is_dry_run, counts: Repairs::default() })
    }

    /// `changes` are what the key should come to, and `last` is its last in the log.
    fn set_row(&mut self, changes: &[&Change], last: &Change) -> anyhow::Result<()> {
        let Reading { sensor_id, observed_at, .. } = &last.reading;
        let event = match merged(changes) {
            Some((received_at, reading)) => {
                self.counts.rows_written += 1;
                let newest = changes
                    .iter()
                    .rfind(|it| it.source.received_at == received_at)
                    .unwrap_or(&last);
                Event {
                    source: newest.source.clone(),
                    body: Body::Replace(Replace { reading: reading.into_owned() }),
                }
            }
            None => {
                self.counts.rows_removed += 1;
                Event {
                    source: last.source.clone(),
                    body: Body::Retract(Retract {
                        sensor_id: sensor_id.clone(),
                        observed_at: *observed_at,
                    }),
                }
            }
        };
        if !self.is_dry_run {
            self.outbox.push(&self.readings, sensor_id, &event)?;
        }
        self.flush_if_full()
    }

    fn resolve(&mut self, source: Source) -> anyhow::Result<()> {
        self.counts.rejects_resolved += 1;
        let rejected = Rejected {
            resolved: true,
            ..Rejected::new(source, &[], RejectCode::Malformed.because("it has since been decoded"))
        };
        if !self.is_dry_run {
            self.outbox.push(&self.rejects, &rejected.key(), &rejected)?;
        }
        self.flush_if_full()
    }

    fn flush_if_full(&mut self) -> anyhow::Result<()> {
        if self.outbox.is_full() {
            self.outbox.flush()?;
        }
        Ok(())
    }

    /// After a failure too, since some repairs may have been written.
    fn finish(mut self, logs: &Logs<'_>, outcome: anyhow::Result<()>) -> anyhow::Result<Repairs> {
        self.outbox.flush()?;
        if !self.is_dry_run && self.counts.rows_written + self.counts.rows_removed > 0 {
            logs.each_erased(|event| {
                Ok(self.outbox.push(
                    &self.readings,
                    event.body.sensor_id().map_or("", |id| id),
                    &event,
                )?)
            })?;
            self.outbox.flush()?;
        }
        outcome.map(|()| self.counts)
    }
}

impl Logs<'_> {
    /// Makes the database agree with the readings topic.
    pub fn refill(&self, is_dry_run: bool) -> anyhow::Result<Repairs> {
        let mut writer = Writer::new(self, is_dry_run)?;
        let compared = self.compare_rows(|items, _| {
            writer.set_row(
                &Vec::from_iter(items.iter().map(|it| &it.change)),
                &items[items.len() - 1].change,
            )
        });
        writer.finish(self, compared.map(drop))
    }

    /// The readings that came after the log was read and before a repair of their key, which knew
    /// nothing of them.
    fn each_erased(&self, mut each: impl FnMut(Event) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let mut since = self.cluster.whole(&self.readings.topic)?;
        let ranges = since.offsets.iter_mut().zip(&self.readings.offsets);
        ranges.for_each(|(range, read)| range.start = read.end);
        // Hashes, since a backfill may be arriving. A reading that is repeated needlessly changes nothing.
        let (hasher, mut live, mut erased) =
            (RandomState::default(), HashSet::default(), HashSet::default());
        let hash = |event: &Event| hasher.hash_one(ledger::key(&event.body));
        self.each(&since, |event: Event, _| {
            match event.body {
                Body::Reading(_) => _ = live.insert(hash(&event)),
                _ => erased.extend(live.take(&hash(&event))),
            }
            Ok(())
        })?;
        if erased.is_empty() {
            return Ok(());
        }
        self.each(&since, |event: Event, _| match event.body {
            Body::Reading(_) if erased.contains(&hash(&event)) => each(event),
            _ => Ok(()),
        })
    }

    /// Makes the readings topic agree with the raw one under today's settings.
    pub fn decode_again(&self, is_dry_run: bool) -> anyhow::Result<Repairs> {
        let (mut writer, mut ledger) = (Writer::new(self, is_dry_run)?, Ledger::new(self)?);
        let (mut is_set_aside, sensor_id) = (HashMap::default(), self.scope.sensor_id.as_ref());
        self.each(&self.in_scope(&self.rejects)?, |rejected: Rejected, _| {
            // One with a part is a later stage's, and decoding cannot mend it.
            if rejected.part.is_empty() {
                *is_set_aside.entry(rejected.source).or_insert(true) &= !rejected.resolved;
            }
            Ok(())
        })?;
        // A wrong mapping may have put a sensor's message under another id, or the reverse.
        let mut once_its = HashSet::default();
        if sensor_id.is_some() {
            self.each(&self.in_scope(&self.readings)?, |event: Event, _| {
                once_its.extend((event.body.sensor_id() == sensor_id).then_some(event.source));
                Ok(())
            })?;
        }

        // A narrow scope lists the messages that are in it, and a wide one those that are not.
        let is_narrow = sensor_id.is_some() || !self.scope.offsets.is_empty();
        let (mut listed, mut mended) = (HashSet::default(), Vec::new());
        self.each_message(|record, receipt, decoded| {
            let source = receipt.source();
            let is_its = |readings: &[Reading]| {
                sensor_id.is_none_or(|id| {
                    once_its.contains(&source) || readings.iter().any(|it| it.sensor_id == *id)
                })
            };
            writer.counts.unreadable += u64::from(decoded.is_err() && is_its(&[]));
            let decoded =
                decoded.ok().filter(|decoded| self.is_decoded(record) && is_its(&decoded.readings));
            if decoded.is_some() == is_narrow {
                listed.insert(source.clone());
            }
            let Some(decoded) = decoded else { return Ok(()) };
            mended.extend(
                is_set_aside.remove(&source).filter(|is_still| *is_still).map(|_| source.clone()),
            );
            decoded.readings.into_iter().try_for_each(|reading| {
                ledger.add(
                    &Event { source: source.clone(), body: Body::Reading(reading) },
                    Role::Fresh,
                    record,
                )
            })
        })?;
        ledger.add_log(self, |source, _| {
            self.is_whole(source) && listed.contains(source) == is_narrow
        })?;

        let repaired = ledger.for_each_key(|items| {
            let logged: Vec<_> =
                items.iter().filter(|it| it.role != Role::Fresh).map(|it| &it.change).collect();
            let wanted = wanted(&items);
            let wanted = Vec::from_iter(wanted.iter().map(|change| &**change));
            let row = |changes| merged(changes).map(|(_, reading): (Time, _)| reading);
            let is_blended = items.iter().any(|it| it.role == Role::Other)
                && items.iter().any(|it| it.change.operation == Operation::Replace);
            if row(&logged) == row(&wanted) {
                Ok(())
            } else if is_blended {
                writer.counts.rows_needing_a_wider_scope += 1;
                Ok(())
            } else {
                writer.set_row(&wanted, &items[items.len() - 1].change)
            }
        });
        // Only after their rows, so that a run which is cut short hides no reject.
        let resolved = repaired.and_then(|()| {
            writer.outbox.flush()?;
            mended.into_iter().try_for_each(|source| writer.resolve(source))
        });
        writer.finish(self, resolved)
    }
}

/// What the other messages with this key still say, and the fresh ones, in order of receipt.
fn wanted(items: &[Item]) -> Vec<Cow<'_, Change>> {
    let mut kept = Vec::<Cow<'_, Change>>::new();
    for Item { role, change, .. } in items {
        match (role, change.operation) {
            (_, Operation::Retract) => kept.clear(),
            (Role::Chosen, _) => {}
            (_, Operation::Merge) => kept.push(Cow::Borrowed(change)),
            (_, Operation::Replace) => {
                kept = vec![Cow::Owned(Change { operation: Operation::Merge, ..change.clone() })]
            }
        }
    }
    kept.sort_by_key(|change| change.source.received_at);
    kept
}
