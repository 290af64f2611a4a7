//! Reading a stretch of a topic, outside any group.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};

use culvert_model::{Fault, OrWait, Time};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Complaints, TIMEOUT, consumer_settings};
use super::{Cluster, Record, Topic};

#[derive(Clone)]
pub struct Stretch {
    pub topic: Topic,
    /// By partition.
    pub offsets: Vec<Range<i64>>,
}

impl Stretch {
    pub fn records(&self) -> u64 {
        self.offsets.iter().map(|range| (range.end - range.start).max(0) as u64).sum()
    }

    /// What a group with these offsets has yet to read.
    pub fn after(&self, committed: &[Option<i64>]) -> Stretch {
        let rest = |(range, next): (&Range<i64>, &Option<i64>)| {
            range.start.max(next.unwrap_or(0))..range.end
        };
        Stretch {
            topic: self.topic.clone(),
            offsets: self.offsets.iter().zip(committed).map(rest).collect(),
        }
    }

    pub(super) fn list(
        &self,
        offset: impl Fn(&Range<i64>) -> Option<Offset>,
    ) -> Result<TopicPartitionList, Fault> {
        let mut list = TopicPartitionList::new();
        for (partition, range) in (0..).zip(&self.offsets) {
            offset(range)
                .map(|at| list.add_partition_offset(&self.topic.name, partition, at))
                .transpose()
                .or_wait_for("Kafka")?;
        }
        Ok(list)
    }
}

impl Cluster {
    /// All that the topic holds now.
    pub fn whole(&self, topic: &Topic) -> Result<Stretch, Fault> {
        let mut whole =
            Stretch { topic: topic.clone(), offsets: vec![0..0; topic.partitions as usize] };
        let (firsts, ends) =
            (self.find(&whole, Offset::Beginning)?, self.find(&whole, Offset::End)?);
        whole.offsets = firsts
            .into_iter()
            .zip(ends)
            .map(|(first, end)| first.unwrap_or(0)..end.unwrap_or(0))
            .collect();
        Ok(whole)
    }

    /// For each partition, the offset of a time or an end, in one request to each broker.
    fn find(&self, stretch: &Stretch, what: Offset) -> Result<Vec<Option<i64>>, Fault> {
        let found = self
            .probe
            .offsets_for_times(stretch.list(|_| Some(what))?, TIMEOUT)
            .or_wait_for("Kafka")?;
        let offsets = found
            .elements()
            .into_iter()
            .map(|it| it.error().map(|()| it.offset().to_raw().filter(|offset| *offset >= 0)));
        offsets.collect::<Result<_, _>>().or_wait_for("Kafka")
    }

    /// The part that Kafka appended at or after `time`.
    pub fn since(&self, stretch: &Stretch, time: Time) -> Result<Stretch, Fault> {
        let (starts, mut later) =
            (self.find(stretch, Offset::Offset((time.0 / 1_000).max(0)))?, stretch.clone());
        for (range, start) in later.offsets.iter_mut().zip(starts) {
            range.start = start.unwrap_or(range.end).max(range.start).min(range.end);
        }
        Ok(later)
    }

    /// When the first record of each partition's part was appended.
    pub fn first_times(&self, stretch: &Stretch) -> Result<Vec<Time>, Fault> {
        let (mut heads, mut times) = (stretch.clone(), Vec::new());
        heads.offsets.iter_mut().for_each(|range| range.end = range.end.min(range.start + 1));
        self.read(&heads, |record| {
            times.push(record.appended_at());
            Ok(ControlFlow::Continue(()))
        })
        .map(|()| times)
    }

    pub fn read<E: From<Fault>>(
        &self,
        stretch: &Stretch,
        each: impl FnMut(&Record<'_>) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        if stretch.records() == 0 {
            return Ok(());
        }
        read(&self.reader()?, stretch, Offset::Offset, each)
    }

    /// Reads all that has been committed to these partitions of a compacted topic.
    pub(crate) fn scan(
        &self,
        topic: &Topic,
        partitions: &[i32],
        mut each: impl FnMut(&Record<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (mut stretch, mut reader) = (self.whole(topic)?, None);
        for (partition, range) in (0..).zip(&mut stretch.offsets) {
            if range.is_empty() || !partitions.contains(&partition) {
                *range = 0..0;
                continue;
            }
            let (what, reader) = (
                format!("topic {}", topic.name),
                match &reader {
                    Some(reader) => reader,
                    None => &*reader.insert(self.reader()?),
                },
            );
            // This reader sees the end as the start of the first open transaction.
            if reader.fetch_watermarks(&topic.name, partition, TIMEOUT).or_wait_for(&what)?.1
                < range.end
            {
                return Err(Fault::waiting_for(
                    what,
                    "its last writer's transaction is still open",
                ));
            }
            // Compaction may move a key's value past the end while this reads.
            range.end = i64::MAX;
        }
        let Some(reader) = reader else { return Ok(()) };
        read(
            &reader,
            &stretch,
            |_| Offset::Beginning,
            |record| each(record).map(ControlFlow::Continue),
        )
    }

    fn reader(&self) -> Result<BaseConsumer<Complaints>, Fault> {
        let tuning = [("fetch.wait.max.ms", "10"), ("fetch.max.bytes", "4194304")];
        consumer_settings(&self.service, &tuning)
            .set("enable.partition.eof", "true")
            .create_with_context(Complaints::default())
            .or_wait_for("Kafka")
    }
}

fn read<E: From<Fault>>(
    reader: &BaseConsumer<Complaints>,
    stretch: &Stretch,
    start: impl Fn(i64) -> Offset,
    mut each: impl FnMut(&Record<'_>) -> Result<ControlFlow<()>, E>,
) -> Result<(), E> {
    let what = format!("topic {}", stretch.topic.name);
    let assignment = stretch.list(|range| (!range.is_empty()).then(|| start(range.start)))?;
    reader.assign(&assignment).or_wait_for(&what)?;
    let mut unread: BTreeSet<_> = assignment.elements().iter().map(|it| it.partition()).collect();
    while !unread.is_empty() {
        let message = match reader.poll(2 * TIMEOUT) {
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                unread.remove(&partition);
                continue;
            }
            Some(message) => message.or_wait_for(&what)?,
            None => return Err(Fault::waiting_for(what, "reading it timed out").into()),
        };
        let record = Record::new(0, &message);
        let end = stretch.offsets[record.partition() as usize].end;
        if record.offset() < end && each(&record)?.is_break() {
            break;
        }
        if record.offset() >= end - 1 && unread.remove(&record.partition()) {
            let mut done = TopicPartitionList::new();
            done.add_partition(&stretch.topic.name, record.partition());
            reader.pause(&done).or_wait_for(&what)?;
        }
    }
    Ok(())
}
