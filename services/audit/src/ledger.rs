//! Every change that the readings topic has for the keys in question, gathered key by key.

use culvert_model::{Body, Event, Source, Time, avro};
use culvert_runtime::kafka::Record;
use culvert_store::Change;

use crate::Logs;
use crate::logs::CLOCK_SLACK;
use crate::sort::{Entry, Sorter};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// From a message in question.
    Chosen,
    /// From another message with the same key.
    Other,
    /// What a message in question decodes to today.
    Fresh,
}

pub(crate) struct Item {
    pub(crate) role: Role,
    pub(crate) partition: usize,
    pub(crate) offset: i64,
    pub(crate) change: Change,
}

pub(crate) struct Ledger {
    sorter: Sorter,
    earliest: Option<Time>,
}

impl Ledger {
    pub(crate) fn new(logs: &Logs<'_>) -> anyhow::Result<Ledger> {
        Ok(Ledger {
            sorter: Sorter::for_about(2 * logs.in_scope(&logs.readings)?.records()),
            earliest: None,
        })
    }

    pub(crate) fn add(
        &mut self,
        event: &Event,
        role: Role,
        record: &Record<'_>,
    ) -> anyhow::Result<()> {
        let Some((name, time)) = key(&event.body) else { return Ok(()) };
        if role != Role::Other {
            self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
        }
        let mut value = Vec::with_capacity(record.value().len() + 64);
        value.push(role as u8);
        avro::encode(event, None, &mut value);
        let (kind, offset, partition) =
            ((role == Role::Fresh).into(), record.offset(), record.partition());
        self.sorter.push(Entry { name: name.into(), time, kind, offset, partition, value })
    }

    pub(crate) fn add_log(
        &mut self,
        logs: &Logs<'_>,
        is_chosen: impl Fn(&Source, &str) -> bool,
    ) -> anyhow::Result<()> {
        let later = logs.in_scope(&logs.readings)?;
        logs.each(&later, |event: Event, record| {
            let is_chosen =
                key(&event.body).is_some_and(|(sensor_id, _)| is_chosen(&event.source, sensor_id));
            self.add(&event, if is_chosen { Role::Chosen } else { Role::Other }, record)
        })?;
        // A message is not received before the time that it carries.
        let Some(earliest) = self.earliest else { return Ok(()) };
        let mut earlier = logs.cluster.since(&logs.readings, earliest - CLOCK_SLACK)?;
        earlier
            .offsets
            .iter_mut()
            .zip(&later.offsets)
            .for_each(|(range, later)| range.end = later.start);
        logs.each(&earlier, |event: Event, record| self.add(&event, Role::Other, record))
    }

    /// The log's items in its order, and then the fresh ones.
    pub(crate) fn for_each_key(
        self,
        mut each: impl FnMut(Vec<Item>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.sorter.for_each_key(|entries| {
            if entries.iter().all(|entry| entry.value[0] == Role::Other as u8) {
                return Ok(());
            }
            let mut items = Vec::with_capacity(entries.len());
            for Entry { offset, partition, value, .. } in entries {
                let (role, partition) = (
                    [Role::Chosen, Role::Other, Role::Fresh][value[0] as usize],
                    partition as usize,
                );
                items.extend(Change::of(avro::decode(&value[1..], None)?).map(|change| Item {
                    role,
                    partition,
                    offset,
                    change,
                }));
            }
            each(items)
        })
    }
}

pub(crate) fn key(body: &Body) -> Option<(&str, Time)> {
    match body {
        Body::Reading(reading) | Body::Replace(culvert_model::Replace { reading }) => {
            Some((&reading.sensor_id, reading.observed_at))
        }
        Body::Retract(retract) => Some((&retract.sensor_id, retract.observed_at)),
        Body::Presence(_) | Body::Tick(_) => None,
    }
}
