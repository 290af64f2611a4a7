//! What became of each raw message.

use culvert_model::{Body, Event, Rejected, Source};
use culvert_runtime::kafka::Record;
use serde::Serialize;

use crate::Logs;
use crate::sort::{Entry, Sorter};

// The kinds of entry. The first that a message has decides.
const DECODED: u8 = 0;
const REJECTED: u8 = 1;
const IGNORED: u8 = 2;
const PENDING: u8 = 3;
const UNACCOUNTED: u8 = 4;

#[derive(Default, Serialize)]
pub struct MessageCounts {
    pub decoded: u64,
    pub ignored: u64,
    pub rejected: u64,
    pub pending: u64,
    pub lost: u64,
}

impl Logs<'_> {
    pub fn audit_messages(&self, mut name: impl FnMut(String)) -> anyhow::Result<MessageCounts> {
        let (readings, rejects) = (self.in_scope(&self.readings)?, self.in_scope(&self.rejects)?);
        let mut sorter = Sorter::for_about(2 * readings.records() + 2 * rejects.records());
        let mut note = |source: Source, kind, record: &Record<'_>| {
            if !self.is_whole(&source) {
                return Ok(());
            }
            let (offset, partition) = (record.offset(), record.partition());
            sorter.push(Entry {
                name: source.ingress,
                time: source.received_at,
                kind,
                offset,
                partition,
                value: Vec::new(),
            })
        };
        self.each(&readings, |event: Event, record| match event.body {
            Body::Tick(_) => Ok(()),
            _ => note(event.source, DECODED, record),
        })?;
        self.each(&rejects, |rejected: Rejected, record| note(rejected.source, REJECTED, record))?;
        self.each_message(|record, receipt, decoded| {
            let kind = match decoded {
                Ok(decoded) if decoded.readings.is_empty() && decoded.presence.is_empty() => {
                    IGNORED
                }
                _ if self.is_decoded(record) => UNACCOUNTED,
                _ => PENDING,
            };
            note(receipt.source(), kind, record)
        })?;

        let mut counts = MessageCounts::default();
        sorter.for_each_key(|entries| {
            let Entry { name: ingress, time, kind, offset, partition, .. } = &entries[0];
            match *kind {
                DECODED => counts.decoded += 1,
                REJECTED => counts.rejected += 1,
                IGNORED => counts.ignored += 1,
                PENDING => counts.pending += 1,
                _ => {
                    counts.lost += 1;
                    let record = format!("{}/{partition}@{offset}", self.raw.topic.name);
                    name(format!(
                        "{record}, received by {ingress} at {time}, has no reading and no reject"
                    ));
                }
            }
            Ok(())
        })?;
        Ok(counts)
    }
}
