use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use culvert_model::{Fault, Keyed};

use super::checkpoint::Checkpoints;
use super::group::Group;
use super::{Offsets, Partition, Stage, State};
use crate::Service;
use crate::kafka::{Cluster, Confirmation, SKIPPED, Topic};
use crate::pace;
use crate::service::Backoff;
use crate::telemetry::{Health, Journeys};

const BATCH_BYTES: usize = 4 << 20;

/// Without it, a trickle fills the cores with tiny writes, and arrives later for that.
const SHORTEST_LINGER: Duration = Duration::from_millis(6);
const LONGEST_LINGER: Duration = Duration::from_millis(400);

const SECOND: Duration = Duration::from_secs(1);

/// Reading input again is cheaper than writing state often.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(10);

/// How long a write may hold up a rebalance or a shutdown, and a service still be ready.
const PATIENCE: Duration = Duration::from_secs(5);

struct Write {
    /// How far it takes the inputs.
    offsets: Offsets,
    confirmation: Confirmation,
}

pub(super) struct Pump<'a, S: Stage> {
    service: &'a Service,
    cluster: &'a Cluster,
    inputs: &'a [Topic],
    group: Group<'a>,
    checkpoints: Option<Checkpoints<'a>>,
    stage: S,
    journeys: Journeys,
    /// The assigned partitions whose place and state are known.
    cursors: BTreeMap<Partition, Cursor<S::State>>,
    /// Oldest first.
    in_flight: VecDeque<Write>,
    /// How far all outputs are confirmed.
    written: Offsets,
    committed: Offsets,
    committed_at: Instant,
    /// How far it had read at the last fault. It is not ready until it has committed as much.
    failed_at: Offsets,
}

struct Cursor<State> {
    next: i64,
    state: Keyed<State>,
}

impl<'a, S: Stage> Pump<'a, S> {
    pub(super) fn new(cluster: &'a Cluster, inputs: &'a [Topic], stage: S) -> Result<Self, Fault> {
        let checkpoints =
            S::State::IS_KEPT.then(|| Checkpoints::new(cluster, &inputs[0])).transpose()?;
        Ok(Pump {
            service: &cluster.service,
            cluster,
            inputs,
            group: Group::join(cluster, inputs, S::BATCH_RECORDS)?,
            checkpoints,
            stage,
            journeys: Journeys::new(&cluster.service),
            cursors: BTreeMap::new(),
            in_flight: VecDeque::new(),
            written: Offsets::new(),
            committed: Offsets::new(),
            committed_at: Instant::now(),
            failed_at: Offsets::new(),
        })
    }

    /// Returns, with everything committed, when the group rebalances or the process stops.
    pub(super) fn run_until_interrupted(&mut self, backoff: &mut Backoff) -> Result<(), Fault> {
        for partition in self.group.rebalance()? {
            self.cursors.remove(&partition);
        }
        self.place_new_partitions()?;
        self.written = self.offsets();
        let mut records = 0;
        loop {
            let is_full;
            (records, is_full) = self.read_batch(records)?;
            if records < S::BATCH_RECORDS {
                self.cursors
                    .values_mut()
                    .try_for_each(|cursor| self.stage.attend(&mut cursor.state))?;
            }
            // Until it is past a fault, nothing overlaps a write: that could cause the fault again.
            let is_recovering = !self.failed_at.is_empty();
            let most = if is_full && !is_recovering { S::WRITES_IN_FLIGHT } else { 1 };
            self.finish_all_but(most - 1)?;
            self.start_write(records)?;

            let is_interrupted = self.is_interrupted();
            let is_resting = is_interrupted || records == 0;
            if is_resting || self.is_commit_due() {
                // State is that of the newest record, and only a write shows that a fault is over.
                if is_resting || is_recovering || self.has_changed_state() {
                    self.finish_all_but(0)?;
                }
                self.commit()?;
                *backoff = Backoff::default();
            }
            if is_interrupted {
                return Ok(());
            }
        }
    }

    /// Forgets all that is uncommitted, then waits, still polling so as to stay in the group.
    pub(super) fn start_over_after(&mut self, delay: Duration) {
        self.in_flight.clear();
        self.stage.discard();
        self.journeys = Journeys::new(self.service);
        self.failed_at.extend(self.offsets());
        self.cursors.clear();
        _ = self.group.pause();
        let until = Instant::now() + delay;
        while Instant::now() < until && !self.is_interrupted() {
            _ = self.group.poll(Duration::from_millis(50));
        }
    }

    fn is_interrupted(&self) -> bool {
        self.service.is_stopping() || self.group.is_rebalancing()
    }

    fn offsets(&self) -> Offsets {
        self.cursors.iter().map(|(partition, cursor)| (*partition, cursor.next)).collect()
    }

    fn place_new_partitions(&mut self) -> Result<(), Fault> {
        let is_new = |partition: &Partition| !self.cursors.contains_key(partition);
        let new: Vec<_> = self.group.assigned.iter().copied().filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        let stored = self.stage.stored_offsets(&new)?;
        self.cluster.verify()?;
        self.checkpoints.as_mut().map(Checkpoints::settle).transpose()?;
        // Offsets first: fetching them waits for the last owner's transaction.
        let committed = self.group.committed(&new)?;
        let restored = self.checkpoints.as_ref().map(|it| it.restore(&new)).transpose()?;
        let mut states = restored.unwrap_or_default();

        let mut starts = Offsets::new();
        for partition in new {
            let committed = committed.get(&partition).copied();
            let stored =
                stored.as_ref().map_or(committed, |stored| stored.get(&partition).copied());
            let next = self.start_of(partition, committed, stored)?;
            let state = (partition.input == 0).then(|| states.remove(&partition.number)).flatten();
            self.cursors.insert(partition, Cursor { next, state: state.unwrap_or_default() });
            starts.insert(partition, next);
        }
        self.committed.clear();
        self.group.resume_at(&starts)
    }

    /// The lower of the two offsets, so that both a reset group and a restored store replay.
    fn start_of(
        &self,
        partition: Partition,
        committed: Option<i64>,
        stored: Option<i64>,
    ) -> Result<i64, Fault> {
        let (topic, number) = (&self.inputs[partition.input], partition.number);
        let (first, end) = self.cluster.watermarks(topic, number)?;
        if let Some(stored) = stored.filter(|stored| *stored < first) {
            let (topic, last) = (&topic.name, first - 1);
            let (loss, service) = (
                format!("retention removed offsets {stored} to {last} of {topic}/{number} unread"),
                &self.service.name,
            );
            tracing::error!("{loss}");
            self.cluster.remember(
                &format!("{SKIPPED}{service} {topic}/{number}"),
                &format!("{service}: {loss}"),
            )?;
            self.service.metrics.expired.add((first - stored) as usize);
        }
        match committed.min(stored).unwrap_or(first).max(first) {
            start if start <= end => Ok(start),
            start => Err(Fault::fatal(
                format_args!(
                    "{}/{number} ends at offset {end}, but {start} had been reached",
                    topic.name
                ),
                "Kafka lost records. Reset the group's offsets with kafka-consumer-groups",
            )),
        }
    }

    /// Returns how many records it read, and whether they filled the batch. There are none only after
    /// a quiet second or an interruption.
    fn read_batch(&mut self, last_records: usize) -> Result<(usize, bool), Fault> {
        let linger = pace::linger(last_records, LONGEST_LINGER).max(SHORTEST_LINGER);
        let (opened_at, mut records, mut bytes) = (Instant::now(), 0, 0);
        let mut timeout = Duration::ZERO;
        let is_full = loop {
            if records >= S::BATCH_RECORDS || bytes >= BATCH_BYTES || self.stage.is_full() {
                break true;
            }
            let waited = std::mem::take(&mut timeout);
            let Some(record) = self.group.poll(waited)? else {
                let (open_for, longest_wait) =
                    if records == 0 { (SECOND, SECOND / 4) } else { (linger, S::LULL) };
                timeout = open_for.saturating_sub(opened_at.elapsed()).min(longest_wait);
                if timeout.is_zero() || waited == S::LULL || self.is_interrupted() {
                    break false;
                }
                continue;
            };
            let partition = Partition { input: record.input, number: record.partition() };
            // A rebalance that begins while records are being taken has them fetched again.
            let is_new = |cursor: &&mut Cursor<_>| record.offset() >= cursor.next;
            let Some(cursor) = self.cursors.get_mut(&partition).filter(is_new) else { continue };
            self.stage.apply(&record, &mut cursor.state)?;
            self.journeys.note_record(&record, &self.inputs[record.input].name);
            cursor.next = record.offset() + 1;
            (records, bytes) = (records + 1, bytes + record.value().len());
        };
        self.service.metrics.note_received(records);
        Ok((records, is_full))
    }

    fn start_write(&mut self, records: usize) -> Result<(), Fault> {
        let (started_at, metrics) = (Instant::now(), self.service.metrics.clone());
        let journeys = std::mem::replace(&mut self.journeys, Journeys::new(self.service));
        let offsets = self.offsets();
        let confirmation = self.stage.write(&offsets)?;
        let confirmation = self.service.in_background(async move {
            confirmation.await?;
            journeys.end();
            if records > 0 {
                metrics.note_write(started_at.elapsed());
            }
            Ok(())
        });
        self.in_flight.push_back(Write { offsets, confirmation });
        Ok(())
    }

    fn finish_all_but(&mut self, newest: usize) -> Result<(), Fault> {
        while self.in_flight.len() > newest
            && let Some(Write { offsets, confirmation }) = self.in_flight.pop_front()
        {
            self.finish(confirmation)?;
            self.written = offsets;
        }
        Ok(())
    }

    /// Waits until the write is durable. During a slow one it pauses, and keeps polling.
    fn finish(&mut self, mut write: Confirmation) -> Result<(), Fault> {
        let (started_at, mut is_paused) = (Instant::now(), false);
        let outcome = loop {
            match self.service.block_on(async { tokio::time::timeout(SECOND, &mut write).await }) {
                Ok(outcome) => break outcome,
                Err(_) if is_paused => {}
                Err(_) => self.group.pause()?,
            }
            is_paused = true;
            // Whatever this returns is read again after the seek below.
            self.group.poll(Duration::ZERO)?;
            if started_at.elapsed() > PATIENCE {
                let stuck = Fault::waiting_for("a write", "it is not confirmed yet");
                if self.is_interrupted() {
                    return Err(stuck);
                }
                self.service.health.wait(Health::WORK, stuck.to_string());
            }
        };
        outcome?;
        if is_paused {
            self.group.resume_at(&self.offsets())?;
        }
        if !self.group.has_joined {
            self.service.health.wait(Health::WORK, "waiting to join the consumer group".to_owned());
        } else if self.failed_at.is_empty() {
            self.service.health.clear(Health::WORK);
        } else {
            self.service.health.go_on_waiting(Health::WORK);
        }
        Ok(())
    }

    fn has_changed_state(&self) -> bool {
        self.cursors.values().any(|cursor| cursor.state.has_changes())
    }

    fn is_commit_due(&self) -> bool {
        let can_wait = self.has_changed_state() && self.failed_at.is_empty();
        self.committed_at.elapsed() >= if can_wait { CHECKPOINT_INTERVAL } else { SECOND }
    }

    fn commit(&mut self) -> Result<(), Fault> {
        let (offsets, has_changed_state) = (self.written.clone(), self.has_changed_state());
        match &mut self.checkpoints {
            checkpoints
                if !has_changed_state && (offsets.is_empty() || offsets == self.committed) =>
            {
                checkpoints.as_ref().map(Checkpoints::attend).transpose()?;
            }
            Some(checkpoints) if has_changed_state => {
                let states =
                    self.cursors.iter_mut().map(|(at, cursor)| (at.number, &mut cursor.state));
                checkpoints.commit(states, &offsets, &self.group)?;
            }
            _ => self.group.commit(&offsets)?,
        }
        self.failed_at.retain(|at, failed| offsets.get(at).is_some_and(|next| next < failed));
        (self.committed, self.committed_at) = (offsets, Instant::now());
        Ok(())
    }
}
