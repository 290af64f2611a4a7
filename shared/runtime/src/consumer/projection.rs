//! A stage's link to the database, where its place in the log is stored with its rows.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use culvert_model::Fault;
use culvert_store::{Batch, Database, LogPartition, Move, WhenAbsent};

use super::turns::{Lane, Turns};
use super::{Offsets, Partition};
use crate::Service;
use crate::kafka::{Cluster, Confirmation, Topic};

/// Two transactions cost more than one, so only a batch of a backlog is shared.
const WORTH_SHARING_BYTES: usize = 2_400_000;

pub type Batches = BTreeMap<Partition, Batch>;

pub struct Projection<'a> {
    service: &'a Service,
    inputs: &'a [Topic],
    database: Option<Arc<Database>>,
    /// One connection uses one of the server's cores, so a second shares a backlog, if it is let in.
    helper: OnceCell<Option<Arc<Database>>>,
    turns: Turns,
    when_absent: WhenAbsent,
    /// What the database holds, once the writes in flight have committed.
    pub stored: Offsets,
}

impl<'a> Projection<'a> {
    /// Waits for the database, with its lag on show meanwhile.
    pub fn open(cluster: &'a Cluster, inputs: &'a [Topic]) -> Result<Projection<'a>, Fault> {
        let service = &cluster.service;
        cluster.inputs.get_or_init(|| inputs.to_vec());
        let mut projection = Projection {
            service,
            inputs,
            database: None,
            helper: OnceCell::new(),
            turns: Turns::default(),
            when_absent: WhenAbsent::Create,
            stored: Offsets::new(),
        };
        service.keep_trying(|| projection.database()).map(|_| projection)
    }

    /// A connection to a schema that is whole and up to date.
    pub fn database(&mut self) -> Result<Arc<Database>, Fault> {
        if let Some(database) = &self.database {
            return Ok(database.clone());
        }
        let config = &self.service.config;
        let database = self.service.block_on(config.connect_database())?;
        self.service.block_on(database.migrate(config.gis.srid.0, self.when_absent))?;
        self.when_absent = WhenAbsent::Wait;
        Ok(self.database.insert(Arc::new(database)).clone())
    }

    /// After a fault, which rolls back whatever had begun.
    pub fn disconnect(&mut self) {
        (self.database, self.helper, self.turns) = Default::default();
    }

    /// Each partition's rows and offset commit together, and after those of earlier writes.
    pub fn write(
        &mut self,
        mut batches: Batches,
        offsets: &Offsets,
    ) -> Result<Confirmation, Fault> {
        let (database, mut offsets) = (self.database()?, offsets.clone());
        let is_backlog =
            batches.values().map(Batch::reading_bytes).sum::<usize>() >= WORTH_SHARING_BYTES;
        let Some(helper) = is_backlog.then(|| self.helper()).flatten() else {
            let transaction = self.transaction(database, batches, offsets);
            return Ok(self.turns.queue(&[Lane::Main, Lane::Helper], transaction));
        };
        // A partition keeps its lane: the assignment changes only with no write in flight.
        let half: Vec<_> = offsets.keys().copied().skip(1).step_by(2).collect();
        let helped = self.transaction(
            helper.clone(),
            batches.extract_if(.., |at, _| half.contains(at)).collect(),
            offsets.extract_if(.., |at, _| half.contains(at)).collect(),
        );
        let rest = self.transaction(database.clone(), batches, offsets);
        let helped = self.service.in_background(self.turns.queue(&[Lane::Helper], helped));
        let rest = self.turns.queue(&[Lane::Main], rest);
        Ok(Box::pin(async move {
            // If one half has waited too long for the other's lock, that one must still commit.
            let (helped, rest) = tokio::join!(helped, rest);
            helped.and(rest).map(|()| helper.leave_notice_to(&database))
        }))
    }

    fn helper(&self) -> Option<Arc<Database>> {
        let connect =
            || self.service.block_on(self.service.config.connect_database()).map(Arc::new);
        let note = |fault: &Fault| tracing::info!("writing on one connection; a second is {fault}");
        self.helper.get_or_init(|| connect().inspect_err(note).ok()).clone()
    }

    fn transaction(
        &mut self,
        database: Arc<Database>,
        batches: Batches,
        to: Offsets,
    ) -> Confirmation {
        let (batches, metrics) =
            (Vec::from_iter(batches.into_values()), self.service.metrics.clone());
        let moves: Vec<_> = (to.into_iter())
            .map(|(at, to)| Move {
                partition: self.in_log(at),
                from: self.stored.insert(at, to),
                to,
            })
            .collect();
        Box::pin(async move {
            let written = database.write(&batches, &moves).await?;
            metrics.written.add(written.rows);
            metrics.conflicts.add(written.conflicts);
            metrics.ignored.add(written.expired);
            written.refused.iter().for_each(|rejected| metrics.note_reject(rejected));
            Ok(())
        })
    }

    pub fn read_offsets(&mut self, partitions: &[Partition]) -> Result<Offsets, Fault> {
        let database = self.database()?;
        let in_log: Vec<_> = partitions.iter().map(|at| self.in_log(*at)).collect();
        let found = self.service.block_on(database.offsets(&Vec::from_iter(&in_log)))?;
        self.stored.retain(|at, _| !partitions.contains(at));
        self.stored
            .extend(partitions.iter().zip(found).filter_map(|(at, offset)| Some((*at, offset?))));
        Ok(self.stored.clone())
    }

    fn in_log(&self, Partition { input, number }: Partition) -> LogPartition {
        let Topic { name, id, .. } = &self.inputs[input];
        LogPartition { topic: name.clone(), topic_id: *id, number }
    }
}
