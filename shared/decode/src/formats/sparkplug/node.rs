use std::collections::BTreeMap;

use culvert_model::{Reject, RejectCode, Text, avro_record};
use serde::{Deserialize, Serialize};

use crate::limits;

/// What the births of one edge node said.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Node {
    pub(super) bd_seq: Option<i64>,
    seq: Option<i64>,
    /// By device; the node's own is under the empty name.
    births: BTreeMap<Text, Birth>,
    /// Of all births, once it has been added up.
    #[serde(skip)]
    bytes: Option<usize>,
}

avro_record!(Node, "../../../schemas/node.v1.avsc");

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Birth {
    /// No death or newer session has ended it.
    is_current: bool,
    /// The node's clock, in milliseconds, when these aliases replaced different ones.
    pub(super) changed_at: i64,
    /// Sorted, so those without an alias come first, by name.
    metrics: Vec<Declared>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Declared {
    pub(super) alias: Option<i64>,
    pub(super) name: Text,
    pub(super) datatype: i32,
}

impl Birth {
    fn bytes(&self, device: &str) -> usize {
        device.len() + 16 + self.metrics.iter().map(|it| it.name.len() + 16).sum::<usize>()
    }

    pub(super) fn by_alias(&self, alias: i64) -> Option<&Declared> {
        self.metrics.get(self.metrics.binary_search_by_key(&Some(alias), |it| it.alias).ok()?)
    }

    pub(super) fn by_name(&self, name: &str) -> Option<&Declared> {
        self.metrics
            .get(self.metrics.binary_search_by_key(&(None, name), |it| (it.alias, &it.name)).ok()?)
    }
}

impl Node {
    /// Notes a message's `seq`, and says whether it is the one after the last.
    pub(super) fn follows(&mut self, seq: Option<u64>) -> bool {
        let Some(seq) = seq.map(|seq| (seq % 256) as i64) else { return true };
        self.seq.replace(seq).is_none_or(|last| seq == (last + 1) % 256)
    }

    pub(super) fn birth_of(&self, device: &str) -> Option<&Birth> {
        self.births.get(device).filter(|birth| birth.is_current)
    }

    /// Ends every birth, and returns the devices that were alive.
    pub(super) fn end_session(&mut self) -> Vec<Text> {
        self.seq = None;
        let alive = self.births.iter_mut().filter_map(|(device, birth)| {
            std::mem::take(&mut birth.is_current).then(|| device.clone())
        });
        alive.collect()
    }

    pub(super) fn end_birth(&mut self, device: &str) {
        self.births.entry(device.into()).and_modify(|birth| birth.is_current = false);
    }

    pub(super) fn declare(
        &mut self,
        device: &str,
        mut metrics: Vec<Declared>,
        at: i64,
    ) -> Result<(), Reject> {
        // Each is listed by name as well.
        let named: Vec<_> = (metrics.iter().filter(|it| it.alias.is_some()))
            .map(|it| Declared { alias: None, name: it.name.clone(), ..*it })
            .collect();
        metrics.extend(named);
        metrics.sort_unstable();
        if let Some([first, _]) = metrics
            .array_windows()
            .find(|[a, b]| a.alias.is_some() && a.alias == b.alias && a.name != b.name)
        {
            let cause =
                format_args!("the birth gives the alias of `{}` to another metric too", first.name);
            return Err(RejectCode::Ambiguous.because(cause));
        }
        let mut bytes = self.bytes.take().unwrap_or_else(|| self.total_bytes());
        let before = self.births.remove(device);
        bytes -= before.as_ref().map_or(0, |before| before.bytes(device));
        let changed_at = match before {
            Some(before) if before.metrics == metrics => before.changed_at.min(at),
            Some(_) => at,
            None => i64::MIN,
        };
        let birth = Birth { is_current: true, changed_at, metrics };
        if bytes + birth.bytes(device) > limits::BIRTH_BYTES.most {
            self.births.retain(|_, birth| birth.is_current);
            bytes = self.total_bytes();
        }
        limits::BIRTH_BYTES.check(bytes + birth.bytes(device))?;
        self.bytes = Some(bytes + birth.bytes(device));
        self.births.insert(device.into(), birth);
        Ok(())
    }

    fn total_bytes(&self) -> usize {
        self.births.iter().map(|(device, birth)| birth.bytes(device)).sum()
    }
}
