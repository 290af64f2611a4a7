//! Sparkplug B. Data names its metrics by aliases and types that only an earlier birth explains.

mod node;
mod value;
pub mod wire;

use std::borrow::Cow;
use std::collections::BTreeMap;

use culvert_model::{Reject, RejectCode, Text, Time, TimeSource};
use prost::Message;
use smallvec::SmallVec;

use crate::context::Context;
use crate::draft::{Draft, storable_id};
use crate::findings::Findings;
use crate::route::levels;
use crate::{Memory, limits};
pub use node::Node;
use node::{Birth, Declared};
use value::Unusable;
use wire::{Metric, Payload, Sent, Template, datatype};

pub const NAMESPACE: &str = "spBv1.0/";

/// `[PREFIX]spBv1.0/GROUP/KIND/NODE[/DEVICE]`
pub(crate) struct Address<'t> {
    prefix: &'t str,
    group: &'t str,
    kind: &'t str,
    node: &'t str,
    device: &'t str,
}

impl Address<'_> {
    pub(crate) fn parse(topic: &str) -> Option<Address<'_>> {
        let (prefix, rest) = topic
            .strip_prefix(NAMESPACE)
            .map(|rest| ("", rest))
            .or_else(|| topic.split_once(NAMESPACE))?;
        let mut levels = levels(rest);
        let (group, kind, node) = (levels.next()?, levels.next()?, levels.next()?);
        let device = rest.get(group.len() + kind.len() + node.len() + 3..).unwrap_or_default();
        Some(Address { prefix, group, kind, node, device })
    }

    pub(crate) fn node_id(&self) -> Text {
        self.sensor_id("")
    }

    fn sensor_id(&self, device: &str) -> Text {
        let separator = if device.is_empty() { "" } else { "/" };
        Text::from([self.group, "/", self.node, separator, device].concat())
    }
}

/// A node of which a message, and perhaps a birth, was missed.
pub struct OutOfStep {
    /// Where [`rebirth_request`] goes.
    pub command_topic: String,
}

pub fn rebirth_request(now: Time) -> Vec<u8> {
    let timestamp = Some((now.0 / 1000).unsigned_abs());
    let request = Metric {
        name: Some("Node Control/Rebirth".to_owned()),
        datatype: Some(datatype::BOOLEAN),
        value: Some(Sent::Boolean(true)),
        timestamp,
        ..Metric::default()
    };
    Payload { timestamp, metrics: vec![request], ..Payload::default() }.encode_to_vec()
}

pub(crate) fn read(
    context: &Context<'_>,
    findings: &mut Findings<'_>,
    memory: &mut Memory,
    out_of_step: &mut Option<OutOfStep>,
) -> Result<(), Reject> {
    let topic = context.message.topic;
    let Some(address) = Address::parse(topic) else {
        if topic.contains("STATE/") {
            return findings.ignore("a host's state");
        }
        return Err(RejectCode::Malformed.because("the topic is not spBv1.0/GROUP/KIND/NODE"));
    };
    match (address.kind, address.device.is_empty()) {
        ("NCMD" | "DCMD", _) => return findings.ignore("a command"),
        ("NBIRTH" | "NDATA" | "NDEATH", true) | ("DBIRTH" | "DDATA" | "DDEATH", false) => {}
        (kind, _) => {
            return Err(RejectCode::Malformed
                .because(format_args!("{kind:?} is no kind of message for this topic")));
        }
    }
    if context.message.retained {
        return findings.ignore("a retained message, of a session that may be over");
    }
    let sensor_id = storable_id(address.sensor_id(address.device))?;
    let mut payload = Payload { metrics: Vec::with_capacity(8), ..Payload::default() };
    payload.merge(context.message.payload).map_err(malformed)?;
    if payload.uuid.as_ref().is_some_and(|uuid| uuid == b"SPBV1.0_COMPRESSED") {
        return Err(
            RejectCode::Malformed.because("the payload is compressed; turn that off on the node")
        );
    }
    // A device's id begins with its node's.
    let remembered = memory.change(&sensor_id[..address.group.len() + 1 + address.node.len()]);
    let mut message = Reader { context, address, sensor_id, payload, is_in_step: true };
    let read = message.read(remembered, findings);
    let Address { prefix, group, node, .. } = message.address;
    *out_of_step = (!message.is_in_step)
        .then(|| OutOfStep { command_topic: format!("{prefix}{NAMESPACE}{group}/NCMD/{node}") });
    read
}

/// Milliseconds by the specification, and seconds from some nodes.
fn epoch(count: u64) -> Time {
    Time(count.cast_signed().saturating_mul(if count < 100_000_000_000 {
        1_000_000
    } else {
        1_000
    }))
}

fn malformed(error: prost::DecodeError) -> Reject {
    RejectCode::Malformed.because(format_args!("not Sparkplug B: {error}"))
}

struct Reader<'a> {
    context: &'a Context<'a>,
    address: Address<'a>,
    sensor_id: Text,
    payload: Payload,
    is_in_step: bool,
}

impl Reader<'_> {
    fn read(&mut self, node: &mut Node, findings: &mut Findings<'_>) -> Result<(), Reject> {
        let Address { kind, device, .. } = self.address;
        match kind {
            "NDEATH" => return self.read_node_death(node, findings),
            "NBIRTH" => {
                node.end_session();
                node.bd_seq = self.bd_seq();
            }
            _ => {}
        }
        self.is_in_step = node.follows(self.payload.seq);
        if kind == "DDEATH" {
            node.end_birth(device);
            return findings.presence(Some(self.sensor_id.clone()), false, self.context);
        }
        if kind.ends_with("BIRTH") {
            // If this birth is unreadable, the last one's aliases must not stand in for it.
            node.end_birth(device);
            node.declare(device, self.declarations()?, self.sent_at())?;
            findings.presence(Some(self.sensor_id.clone()), true, self.context)?;
        }
        // A redelivered message can be older than the birth that changed its aliases.
        let birth = node.birth_of(device).filter(|birth| birth.changed_at <= self.sent_at());
        self.is_in_step &= birth.is_some();
        let read = self.read_values(birth, findings);
        self.is_in_step &=
            !read.as_ref().is_err_and(|reject| reject.code == RejectCode::Incomplete);
        read
    }

    fn read_node_death(&self, node: &mut Node, findings: &mut Findings<'_>) -> Result<(), Reject> {
        if node.bd_seq.zip(self.bd_seq()).is_some_and(|(current, dead)| current != dead) {
            return findings.ignore("the death of an earlier session");
        }
        let devices = node.end_session().into_iter().filter(|device| !device.is_empty());
        ([Text::default()].into_iter().chain(devices)).try_for_each(|device| {
            findings.presence(Some(self.address.sensor_id(&device)), false, self.context)
        })
    }

    /// Milliseconds on the node's clock.
    fn sent_at(&self) -> i64 {
        self.payload.timestamp.map_or(self.context.message.received_at.0 / 1000, u64::cast_signed)
    }

    fn bd_seq(&self) -> Option<i64> {
        match self
            .payload
            .metrics
            .iter()
            .find(|metric| metric.name.as_deref() == Some("bdSeq"))?
            .value
        {
            Some(Sent::Long(number)) => Some(number.cast_signed()),
            Some(Sent::Int(number)) => Some(number.into()),
            _ => None,
        }
    }

    fn declarations(&self) -> Result<Vec<Declared>, Reject> {
        let mut declared = Vec::new();
        Walk { birth: None, count: 0 }.each(
            &self.payload.metrics,
            &Parent::default(),
            &mut |name, metric, _, _| {
                let (alias, datatype) = (
                    metric.alias.map(u64::cast_signed),
                    metric.datatype.unwrap_or_default().cast_signed(),
                );
                declared.push(Declared { alias, name: name.into(), datatype });
                Ok(())
            },
        )?;
        Ok(declared)
    }

    /// Values are grouped into readings by their own timestamps.
    fn read_values(
        &self,
        birth: Option<&Birth>,
        findings: &mut Findings<'_>,
    ) -> Result<(), Reject> {
        let (mut drafts, mut places) = (SmallVec::<[Draft; 1]>::new(), BTreeMap::new());
        let root = Parent { timestamp: self.payload.timestamp, ..Parent::default() };
        Walk { birth, count: 0 }.each(
            &self.payload.metrics,
            &root,
            &mut |name, metric, datatype, timestamp| {
                let is_control = name == "bdSeq"
                    || name.starts_with("Node Control/")
                    || name.starts_with("Device Control/");
                if is_control
                    || metric.is_transient
                    || matches!(metric.value, Some(Sent::Template(_)))
                {
                    return Ok(());
                }
                // A value from history is not as young as the message that carries it.
                let fallback = self.payload.timestamp.filter(|_| !metric.is_historical);
                let time = [timestamp, fallback]
                    .into_iter()
                    .flatten()
                    .map(epoch)
                    .find(|time| self.context.is_possible(*time));
                let time = time.map(|time| (time, TimeSource::Device));
                if drafts.last().is_none_or(|last| last.time != time)
                    && !places.contains_key(&time.map(|it| it.0))
                {
                    // Most messages have one time, and need no map.
                    places.extend(
                        drafts.last().map(|last| (last.time.map(|it| it.0), drafts.len() - 1)),
                    );
                    limits::READINGS.check(drafts.len() + 1)?;
                    let draft = Draft {
                        metrics: Vec::with_capacity(8),
                        ..Draft::of(Some(self.sensor_id.clone()))
                    };
                    drafts.push(draft.at(time, timestamp.is_some()));
                }
                let place = places.get(&time.map(|it| it.0)).copied().unwrap_or(drafts.len() - 1);
                match value::read(metric, datatype) {
                    Ok(value) => value.map_or(Ok(()), |value| drafts[place].add(name, value)),
                    Err(Unusable::Flagged(why)) => drafts[place].flag(name.into(), why.into()),
                    Err(Unusable::Untyped) => Err(RejectCode::Incomplete
                        .because(format_args!("no birth gives the type of `{name}`"))),
                }
            },
        )?;
        drafts.into_iter().try_for_each(|draft| findings.reading(draft, self.context))
    }
}

/// Visits metrics, and the members of template instances, with their full names, types and times.
struct Walk<'a> {
    birth: Option<&'a Birth>,
    count: usize,
}

#[derive(Default)]
struct Parent {
    name: Text,
    timestamp: Option<u64>,
    depth: usize,
}

impl<'a> Walk<'a> {
    fn each(
        &mut self,
        metrics: &[Metric],
        parent: &Parent,
        visit: &mut impl FnMut(&str, &Metric, u32, Option<u64>) -> Result<(), Reject>,
    ) -> Result<(), Reject> {
        self.count += metrics.len();
        limits::MESSAGE_METRICS.check(self.count)?;
        limits::NESTING.check(parent.depth)?;
        for metric in metrics {
            let timestamp = metric.timestamp.or(parent.timestamp);
            let (name, declared) = self.identify(metric, parent)?;
            limits::NAME_BYTES.check(name.len())?;
            if let Some(Sent::Template(bytes)) = &metric.value {
                let template = Template::decode(bytes.as_slice()).map_err(malformed)?;
                if template.is_definition {
                    continue;
                }
                let instance =
                    Parent { name: name.as_ref().into(), timestamp, depth: parent.depth + 1 };
                self.each(&template.metrics, &instance, visit)?;
            }
            let datatype = declared.or(metric.datatype).unwrap_or(datatype::UNKNOWN);
            visit(&name, metric, datatype, timestamp)?;
        }
        Ok(())
    }

    fn identify<'n>(
        &self,
        metric: &'n Metric,
        parent: &Parent,
    ) -> Result<(Cow<'n, str>, Option<u32>), Reject>
    where
        'a: 'n,
    {
        let datatype = |declared: &Declared| declared.datatype.cast_unsigned();
        match (metric.name.as_deref().filter(|name| !name.is_empty()), metric.alias) {
            (Some(name), _) => {
                let name: Cow<str> = if parent.name.is_empty() {
                    name.into()
                } else {
                    format!("{}.{name}", parent.name).into()
                };
                let sent = metric.datatype.filter(|sent| *sent != datatype::UNKNOWN);
                let declared = sent.or_else(|| self.birth?.by_name(&name).map(datatype));
                Ok((name, declared))
            }
            (None, Some(alias)) => {
                match self.birth.and_then(|birth| birth.by_alias(alias.cast_signed())) {
                    Some(declared) => Ok((declared.name.as_str().into(), Some(datatype(declared)))),
                    None => Err(RejectCode::Incomplete
                        .because(format_args!("no birth explains alias {alias}"))),
                }
            }
            (None, None) => {
                Err(RejectCode::Malformed.because("a metric has neither name nor alias"))
            }
        }
    }
}
