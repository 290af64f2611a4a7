//! The three logs as they stood at one moment, and which of their messages are in question.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use culvert_decode::{Decoded, Format, Memory, Message, sparkplug};
use culvert_model::raw::Receipt;
use culvert_model::{Fault, Reject, Source, Text, Time, avro};
use culvert_runtime::kafka::{self, AvroReader, Cluster, Record, Stretch};
use culvert_runtime::{Service, clock};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

/// How far apart the clocks of Kafka, an ingress and a device with a usable time can be.
pub(crate) const CLOCK_SLACK: Duration = Duration::from_mins(30);

pub(crate) type Outcome = Result<Decoded, Reject>;

pub struct Scope {
    /// Of receipt.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub sensor_id: Option<Text>,
    /// By partition of the raw topic. With none, all.
    pub offsets: Vec<(i32, Range<i64>)>,
}

pub struct Logs<'a> {
    pub(crate) service: &'a Service,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) scope: Scope,
    pub(crate) raw: Stretch,
    pub(crate) readings: Stretch,
    pub(crate) rejects: Stretch,
    /// The outputs of the raw records before these offsets are in the other two.
    decoded_until: Vec<Option<i64>>,
    /// Retention has taken nothing that was received after this.
    pub whole_since: Option<Time>,
}

impl<'a> Logs<'a> {
    pub fn open(service: &'a Service, scope: Scope) -> Result<Logs<'a>, Fault> {
        let cluster = Cluster::open_used(service)?;
        // In this order, every output that is seen has its raw record seen too.
        let raw = cluster.log(kafka::RAW)?;
        let decoded_until = cluster.observer("normaliser")?.next_offsets(&raw)?;
        let readings = cluster.whole(&cluster.log(kafka::READINGS)?)?;
        let rejects = cluster.whole(&cluster.log(kafka::REJECTS)?)?;
        let raw = cluster.whole(&raw)?;

        let mut whole_since = None;
        for stretch in [&raw, &readings, &rejects] {
            let mut trimmed = stretch.clone();
            trimmed
                .offsets
                .iter_mut()
                .filter(|range| range.start == 0)
                .for_each(|range| *range = 0..0);
            let is_emptied =
                trimmed.offsets.iter().any(|range| range.start > 0 && range.is_empty());
            let lost_until = if is_emptied {
                Some(clock::now())
            } else {
                cluster.first_times(&trimmed)?.into_iter().max()
            };
            // Rejects may be weeks apart, so their first says little. Raw has ticks, and must be certain.
            let oldest_kept = clock::now() - service.config.kafka.retention.0;
            let is_raw = stretch.topic.id == raw.topic.id;
            whole_since = whole_since.max(if is_raw {
                lost_until
            } else {
                lost_until.min(Some(oldest_kept))
            });
        }
        let whole_since = whole_since.map(|time| time + CLOCK_SLACK);
        Ok(Logs { service, cluster, scope, raw, readings, rejects, decoded_until, whole_since })
    }

    pub(crate) fn is_in_time(&self, source: &Source) -> bool {
        let at = source.received_at;
        self.scope.since <= Some(at) && self.scope.until.is_none_or(|until| at < until)
    }

    /// And in every log, if it was ever there.
    pub(crate) fn is_whole(&self, source: &Source) -> bool {
        self.is_in_time(source) && self.whole_since <= Some(source.received_at)
    }

    pub(crate) fn is_decoded(&self, record: &Record<'_>) -> bool {
        Some(record.offset()) < self.decoded_until[record.partition() as usize]
    }

    /// Without what was appended too early to have been received within the scope.
    pub(crate) fn in_scope(&self, stretch: &Stretch) -> Result<Stretch, Fault> {
        self.scope
            .since
            .map_or(Ok(stretch.clone()), |since| self.cluster.since(stretch, since - CLOCK_SLACK))
    }

    fn read(
        &self,
        stretch: &Stretch,
        mut each: impl FnMut(&Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let progress = progress(&stretch.topic.name, stretch.records());
        self.cluster.read(stretch, |record| {
            progress.inc(1);
            each(record).map(ControlFlow::Continue)
        })
    }

    /// The sink has set aside what is unreadable.
    pub(crate) fn each<T: avro::Record>(
        &self,
        stretch: &Stretch,
        mut each: impl FnMut(T, &Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut reader = AvroReader::new(self.service)?;
        self.read(stretch, |record| {
            reader.read(record.value())?.map_or(Ok(()), |read| each(read, record))
        })
    }

    /// Decodes the scope's messages with today's settings.
    pub(crate) fn each_message(
        &self,
        mut each: impl FnMut(&Record<'_>, Receipt<'_>, Outcome) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let config = &self.service.config;
        let mut decoder = config.decoder(&config.routes)?;
        let mut memories: Vec<_> = self.raw.offsets.iter().map(|_| Memory::default()).collect();
        // A birth may be long before the scope.
        let needs_births = config.routes.iter().any(|route| route.format() == Format::Sparkplug);
        let stretch = if needs_births { self.raw.clone() } else { self.in_scope(&self.raw)? };
        self.read(&stretch, |record| {
            let Some((topic, receipt)) =
                record.raw_headers().ok().filter(|(_, receipt)| !receipt.tick)
            else {
                return Ok(());
            };
            let is_wanted = self.is_whole(&receipt.source()) && self.has_offset(record);
            if !is_wanted && !topic.starts_with(sparkplug::NAMESPACE.as_bytes()) {
                return Ok(());
            }
            let memory = &mut memories[record.partition() as usize];
            let decoded = Message::of(topic, receipt, record.value())
                .and_then(|message| decoder.decode(message, memory));
            if is_wanted { each(record, receipt, decoded) } else { Ok(()) }
        })
    }

    fn has_offset(&self, record: &Record<'_>) -> bool {
        let is_in = |(partition, range): &(i32, Range<i64>)| {
            *partition == record.partition() && range.contains(&record.offset())
        };
        self.scope.offsets.is_empty() || self.scope.offsets.iter().any(is_in)
    }
}

/// Drawn only on a terminal.
pub(crate) fn progress(label: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:24} {wide_bar} {percent:>3}% {eta}")
        .expect("the template is valid");
    static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    BARS.add(ProgressBar::new(length))
        .with_style(style)
        .with_message(label.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
