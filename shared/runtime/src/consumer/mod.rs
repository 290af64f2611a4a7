//! The consumer loop: read a batch, write it durably, then commit.
//!
//! There is one way to recover. After any fault the loop forgets all that it holds, and starts
//! again from what was committed: Kafka is the retry buffer.

mod checkpoint;
mod group;
mod projection;
mod pump;
mod turns;

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_model::{Fault, Keyed, avro};

use crate::kafka::{Cluster, Confirmation, Record, Topic};
use crate::service::Backoff;
use crate::telemetry::Health;
pub use projection::{Batches, Projection};
use pump::Pump;

const NICENESS: i32 = 10;

/// A partition of one of a stage's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub input: usize,
    pub number: i32,
}

/// The next offset to read, by partition.
pub type Offsets = BTreeMap<Partition, i64>;

/// What a service does between reading and committing.
pub trait Stage {
    /// What it remembers for each key of its first input, or [`Stateless`].
    type State: State;

    const BATCH_RECORDS: usize = 10_000;

    /// During a backlog. A stage that allows more than one keeps them in order itself.
    const WRITES_IN_FLIGHT: usize = 1;

    /// A gap of this length means that a burst is over. It is longer than ingress rests.
    const LULL: Duration = Duration::from_millis(50);

    /// Adds a record's outputs to the batch. The same records must give the same outputs.
    fn apply(&mut self, record: &Record<'_>, state: &mut Keyed<Self::State>) -> Result<(), Fault>;

    /// Does what is due by the wall's clock for one partition's state. It is called once a second or
    /// more, except while a backlog is being read.
    fn attend(&mut self, _: &mut Keyed<Self::State>) -> Result<(), Fault> {
        Ok(())
    }

    /// Starts to write the batch, which takes the inputs to `offsets`. It must be safe to repeat.
    /// While nothing arrives, it is called each second with an empty batch.
    fn write(&mut self, offsets: &Offsets) -> Result<Confirmation, Fault>;

    /// Forgets the batch, after a fault.
    fn discard(&mut self);

    /// Ends a batch early, where outputs can be much larger than their inputs.
    fn is_full(&self) -> bool {
        false
    }

    /// For a stage that stores offsets with its output: those that it has of these partitions.
    fn stored_offsets(&mut self, _: &[Partition]) -> Result<Option<Offsets>, Fault> {
        Ok(None)
    }
}

pub trait State: Sized {
    const IS_KEPT: bool = true;
    fn encode(&self, bytes: &mut Vec<u8>);
    fn decode(bytes: &[u8]) -> Result<Self, String>;
}

impl<T: avro::Record> State for T {
    fn encode(&self, bytes: &mut Vec<u8>) {
        avro::encode(self, None, bytes);
    }

    fn decode(bytes: &[u8]) -> Result<T, String> {
        avro::decode(bytes, None).map_err(|reject| reject.reason)
    }
}

pub enum Stateless {}

impl State for Stateless {
    const IS_KEPT: bool = false;

    fn encode(&self, _: &mut Vec<u8>) {
        match *self {}
    }

    fn decode(_: &[u8]) -> Result<Self, String> {
        Err("this stage keeps no state".to_owned())
    }
}

/// Feeds `inputs` to `stage`, as a member of the service's group, until the process stops.
pub fn run(cluster: &Cluster, inputs: &[Topic], stage: impl Stage) -> Result<(), Fault> {
    // Where cores are short, ingress and its broker come first: a backlog is safer in Kafka than there.
    // On Linux this is for the thread, and those that it starts.
    _ = rustix::process::nice(NICENESS);
    let service = &cluster.service;
    cluster.inputs.get_or_init(|| inputs.to_vec());
    let mut pump = Pump::new(cluster, inputs, stage)?;
    let mut backoff = Backoff::default();
    while !service.is_stopping() {
        match pump.run_until_interrupted(&mut backoff) {
            Ok(()) => {}
            Err(fault) if fault.is_transient() => {
                service.health.report(Health::WORK, &fault);
                pump.start_over_after(backoff.next_delay());
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}
