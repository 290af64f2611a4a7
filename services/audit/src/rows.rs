//! The readings topic against the database, by key and value.

use culvert_model::Source;
use culvert_store::{Change, LogPartition, Operation, Standing};
use foldhash::HashSet;
use serde::Serialize;

use crate::Logs;
use crate::ledger::{Item, Ledger};

const KEYS_PER_QUERY: usize = 5_000;

#[derive(Default, Serialize)]
pub struct ReadingCounts {
    pub stored: u64,
    /// Repeated, merged into a later one's row, replaced or retracted.
    pub superseded: u64,
    pub expired: u64,
    /// By the database, and among the rejects.
    pub refused: u64,
    pub pending: u64,
    pub missing: u64,
    pub different: u64,
}

impl Logs<'_> {
    pub fn audit_readings(&self, mut name: impl FnMut(String)) -> anyhow::Result<ReadingCounts> {
        self.compare_rows(|items, standing| {
            let Item { partition, offset, change: Change { reading, .. }, .. } =
                &items[items.len() - 1];
            let what = if standing == Standing::Missing { "is not in" } else { "differs in" };
            let topic = &self.readings.topic.name;
            name(format!(
                "{topic}/{partition}@{offset}, {} at {}, {what} the database",
                reading.sensor_id, reading.observed_at
            ));
            Ok(())
        })
    }

    /// Gives `differs` the items of each key whose row is missing or wrong.
    pub(crate) fn compare_rows(
        &self,
        mut differs: impl FnMut(&[Item], Standing) -> anyhow::Result<()>,
    ) -> anyhow::Result<ReadingCounts> {
        let service = self.service;
        let database = service.block_on(service.config.connect_database())?;
        let topic = &self.readings.topic;
        let partitions: Vec<_> = (0..topic.partitions)
            .map(|number| LogPartition { topic: topic.name.clone(), topic_id: topic.id, number })
            .collect();
        let stored_until = service.block_on(database.offsets(&Vec::from_iter(&partitions)))?;

        let at_offsets = self.sources_at_offsets()?;
        let mut ledger = Ledger::new(self)?;
        ledger.add_log(self, |source, sensor_id| {
            self.is_in_time(source)
                && self.scope.sensor_id.as_ref().is_none_or(|wanted| wanted == sensor_id)
                && at_offsets.as_ref().is_none_or(|sources| sources.contains(source))
        })?;

        let (mut counts, mut batch, mut pending) = (ReadingCounts::default(), Vec::new(), 0);
        let mut compare = |batch: Vec<Vec<Item>>| {
            let changes: Vec<_> = batch
                .iter()
                .map(|items| Vec::from_iter(items.iter().map(|it| &it.change)))
                .collect();
            for (items, standing) in
                batch.iter().zip(service.block_on(database.standings(&changes))?)
            {
                let is_retracted = items[items.len() - 1].change.operation == Operation::Retract;
                let readings =
                    items.iter().filter(|it| it.change.operation != Operation::Retract).count();
                counts.superseded += readings.saturating_sub(1) as u64;
                match standing {
                    Standing::Stored if is_retracted => counts.superseded += 1,
                    Standing::Stored => counts.stored += 1,
                    Standing::Overtaken => counts.superseded += 1,
                    Standing::Expired => counts.expired += 1,
                    Standing::Refused => counts.refused += 1,
                    Standing::Missing => counts.missing += 1,
                    Standing::Different => counts.different += 1,
                }
                if matches!(standing, Standing::Missing | Standing::Different) {
                    differs(items, standing)?;
                }
            }
            anyhow::Ok(())
        };
        ledger.for_each_key(|items| {
            if items.iter().all(|it| Some(it.offset) < stored_until[it.partition]) {
                batch.push(items);
            } else {
                pending += items.len() as u64;
            }
            if batch.len() < KEYS_PER_QUERY { Ok(()) } else { compare(std::mem::take(&mut batch)) }
        })?;
        compare(batch)?;
        Ok(ReadingCounts { pending, ..counts })
    }

    fn sources_at_offsets(&self) -> anyhow::Result<Option<HashSet<Source>>> {
        if self.scope.offsets.is_empty() {
            return Ok(None);
        }
        let mut sources = HashSet::default();
        self.each_message(|_, receipt, _| {
            sources.insert(receipt.source());
            Ok(())
        })?;
        Ok(Some(sources))
    }
}
