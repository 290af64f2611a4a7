//! Membership of a consumer group. A rebalance is held until the loop is ready for it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use culvert_model::{Fault, OrWait};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{
    BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata,
};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::{Offsets, Partition};
use crate::kafka::{Cluster, Complaints, Inbox, Record, TIMEOUT, Topic, consumer_settings};

const GROUP: &str = "the consumer group";

const PARTITION_FETCH_BYTES: usize = 256 << 10;

/// About what a small record takes once its batch is compressed.
const COMPRESSED_RECORD_BYTES: usize = 32;

pub(super) struct Group<'a> {
    cluster: &'a Cluster,
    consumer: Arc<BaseConsumer<Membership>>,
    inbox: Inbox<Membership>,
    inputs: &'a [Topic],
    pub(super) assigned: BTreeSet<Partition>,
    pub(super) has_joined: bool,
}

enum Change {
    Assign(TopicPartitionList),
    Revoke(TopicPartitionList),
}

impl<'a> Group<'a> {
    pub(super) fn join(
        cluster: &'a Cluster,
        inputs: &'a [Topic],
        batch_records: usize,
    ) -> Result<Group<'a>, Fault> {
        // A large batch is fetched at once from several partitions, which a sink writes side by side.
        let fetch_bytes =
            (batch_records * COMPRESSED_RECORD_BYTES).max(PARTITION_FETCH_BYTES).to_string();
        // Now and then librdkafka asks for only the idle topics, and a backlog waits out that poll.
        let longest_poll_ms = if inputs.len() > 1 { "250" } else { "500" };
        let tuning = [
            ("fetch.max.bytes", &*fetch_bytes),
            ("max.partition.fetch.bytes", &PARTITION_FETCH_BYTES.to_string()),
            ("fetch.wait.max.ms", longest_poll_ms),
        ];
        let consumer: BaseConsumer<_> = consumer_settings(&cluster.service, &tuning)
            .create_with_context(Membership::default())
            .or_wait_for(GROUP)?;
        let names: Vec<_> = inputs.iter().map(|topic| &*topic.name).collect();
        consumer.subscribe(&names).or_wait_for(GROUP)?;
        let consumer = Arc::new(consumer);
        *cluster.own_observer.lock() = Some(consumer.clone());
        let inbox = Inbox::new(consumer.clone());
        Ok(Group { cluster, consumer, inbox, inputs, assigned: BTreeSet::new(), has_joined: false })
    }

    pub(super) fn is_rebalancing(&self) -> bool {
        !self.consumer.context().changes.lock().is_empty()
    }

    /// Carries out the held changes, and returns what was revoked. New partitions start paused.
    pub(super) fn rebalance(&mut self) -> Result<Vec<Partition>, Fault> {
        let mut revoked = Vec::new();
        let changes = std::mem::take(&mut *self.consumer.context().changes.lock());
        for change in changes {
            match &change {
                Change::Assign(list) => {
                    self.assigned.extend(self.partitions(list));
                    self.has_joined = true;
                }
                Change::Revoke(list) => {
                    revoked.extend(self.partitions(list));
                    self.assigned.retain(|partition| !revoked.contains(partition));
                }
            }
            change.carry_out(&self.consumer).or_wait_for(GROUP)?;
        }
        Ok(revoked)
    }

    /// Nothing is taken while a change is held, so no record outlasts its partition's revocation.
    pub(super) fn poll(&mut self, timeout: Duration) -> Result<Option<Record<'_>>, Fault> {
        if self.inbox.is_empty() {
            let is_reading = !self.assigned.is_empty();
            match self.consumer.poll(if is_reading { Duration::ZERO } else { timeout }) {
                Some(Ok(_)) => return Err(Fault::waiting_for(GROUP, "a record came out of turn")),
                Some(Err(error)) => tolerate(error)?,
                None if is_reading && !self.is_rebalancing() => self.inbox.fill(timeout),
                None => {}
            }
        }
        match self.inbox.pop() {
            None => Ok(None),
            Some(Ok(message)) => {
                let input = match self.inputs {
                    [_] => Some(0),
                    inputs => input(inputs, message.topic()),
                };
                Ok(input.map(|input| Record::new(input, message)))
            }
            Some(Err(error)) => tolerate(error).map(|()| None),
        }
    }

    pub(super) fn pause(&mut self) -> Result<(), Fault> {
        self.inbox.forget(|_, _| true);
        let everything = self.assigned.iter().map(|partition| (*partition, 0)).collect();
        self.consumer.pause(&self.list(&everything)?).or_wait_for(GROUP)
    }

    /// A bare resume would forget the place of a partition that has given nothing since its seek.
    pub(super) fn resume_at(&mut self, offsets: &Offsets) -> Result<(), Fault> {
        if offsets.is_empty() {
            return Ok(());
        }
        let list =
            self.consumer.seek_partitions(self.list(offsets)?, TIMEOUT).or_wait_for(GROUP)?;
        list.elements().iter().try_for_each(|partition| partition.error()).or_wait_for(GROUP)?;
        self.inbox.forget(|topic, number| {
            input(self.inputs, topic)
                .is_some_and(|input| offsets.contains_key(&Partition { input, number }))
        });
        for Partition { input, number } in offsets.keys() {
            self.inbox.attach(&self.inputs[*input].name, *number).or_wait_for(GROUP)?;
        }
        self.consumer.resume(&list).or_wait_for(GROUP)
    }

    /// Waits for any transaction that holds offsets of these partitions.
    pub(super) fn committed(&self, partitions: &[Partition]) -> Result<Offsets, Fault> {
        let list = self.list(&partitions.iter().map(|partition| (*partition, 0)).collect())?;
        let list = match self.consumer.committed_offsets(list, TIMEOUT) {
            Err(KafkaError::MetadataFetch(Code::OperationTimedOut)) => Err(Fault::waiting_for(
                "the group's offsets",
                "its coordinator is away, or its last writer's transaction is still open",
            )),
            list => list.or_wait_for(GROUP),
        }?;
        let mut committed = Offsets::new();
        for (partition, entry) in self.partitions(&list).into_iter().zip(list.elements()) {
            entry.error().or_wait_for(GROUP)?;
            if let Offset::Offset(offset) = entry.offset() {
                committed.insert(partition, offset);
            }
        }
        Ok(committed)
    }

    pub(super) fn commit(&self, offsets: &Offsets) -> Result<(), Fault> {
        self.consumer.commit(&self.list(offsets)?, CommitMode::Sync).or_wait_for(GROUP)
    }

    /// What lets Kafka refuse a transaction from a member that has been replaced.
    pub(super) fn generation(&self) -> Result<ConsumerGroupMetadata, Fault> {
        (self.consumer.group_metadata().filter(|_| !self.consumer.assignment_lost()))
            .ok_or_else(|| Fault::waiting_for(GROUP, "this member lost its partitions"))
    }

    pub(super) fn list(&self, offsets: &Offsets) -> Result<TopicPartitionList, Fault> {
        let mut list = TopicPartitionList::new();
        for (Partition { input, number }, offset) in offsets {
            let topic = &self.inputs[*input].name;
            list.add_partition_offset(topic, *number, Offset::Offset(*offset))
                .or_wait_for(GROUP)?;
        }
        Ok(list)
    }

    fn partitions(&self, list: &TopicPartitionList) -> Vec<Partition> {
        (list.elements().iter())
            .filter_map(|entry| {
                Some(Partition {
                    input: input(self.inputs, entry.topic().as_bytes())?,
                    number: entry.partition(),
                })
            })
            .collect()
    }
}

fn input(inputs: &[Topic], topic: &[u8]) -> Option<usize> {
    inputs.iter().position(|input| input.name.as_bytes() == topic)
}

fn tolerate(error: KafkaError) -> Result<(), Fault> {
    match error {
        // librdkafka reconnects, and has lost nothing.
        KafkaError::MessageConsumption(
            Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::Resolve
            | Code::OperationTimedOut,
        ) => Ok(()),
        KafkaError::MessageConsumptionFatal(_) => {
            Err(Fault::fatal(error, "Start the service again"))
        }
        _ => Err(error).or_wait_for("Kafka"),
    }
}

impl Drop for Group<'_> {
    /// Closing the consumer waits for its last rebalance.
    fn drop(&mut self) {
        self.cluster.own_observer.lock().take();
        self.consumer.context().is_leaving.store(true, Relaxed);
        _ = self.rebalance();
    }
}

impl Change {
    fn carry_out(self, consumer: &BaseConsumer<Membership>) -> KafkaResult<()> {
        match self {
            Change::Assign(mut list) => {
                list.set_all_offsets(Offset::Beginning)?;
                consumer.incremental_assign(&list)?;
                consumer.pause(&list)
            }
            Change::Revoke(list) => consumer.incremental_unassign(&list),
        }
    }
}

#[derive(Default)]
struct Membership {
    changes: Mutex<VecDeque<Change>>,
    is_leaving: AtomicBool,
    complaints: Complaints,
}

impl ClientContext for Membership {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ConsumerContext for Membership {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let change = match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Change::Assign(list.clone()),
            _ => Change::Revoke(list.clone()),
        };
        if self.is_leaving.load(Relaxed) {
            _ = change.carry_out(consumer);
        } else {
            self.changes.lock().push_back(change);
        }
    }
}
