//! A stage's link to the database, where its place in the log is stored with its rows.

use std::sync::Arc;

use culvert_model::Fault;
use culvert_store::{Batch, Database, LogPartition, Move, WhenAbsent};

use super::{Offsets, Partition};
use crate::Service;
use crate::kafka::{Cluster, Confirmation, Topic};

pub struct Projection<'a> {
    service: &'a Service,
    inputs: &'a [Topic],
    database: Option<Arc<Database>>,
    when_absent: WhenAbsent,
    /// What the database holds, once the write in flight has committed.
    pub stored: Offsets,
}

impl<'a> Projection<'a> {
    /// Waits for the database, with its lag on show meanwhile.
    pub fn open(cluster: &'a Cluster, inputs: &'a [Topic]) -> Result<Projection<'a>, Fault> {
        let (service, stored) = (&cluster.service, Offsets::new());
        cluster.inputs.get_or_init(|| inputs.to_vec());
        let mut projection =
            Projection { service, inputs, database: None, when_absent: WhenAbsent::Create, stored };
        service.keep_trying(|| projection.database()).map(|_| projection)
    }

    /// A connection to a schema that is whole and up to date.
    pub fn database(&mut self) -> Result<Arc<Database>, Fault> {
        if let Some(database) = &self.database {
            return Ok(database.clone());
        }
        let config = &self.service.config;
        let database = self.service.block_on(Database::connect(config.database_url()?))?;
        self.service.block_on(database.migrate(config.gis.srid.0, self.when_absent))?;
        self.when_absent = WhenAbsent::Wait;
        Ok(self.database.insert(Arc::new(database)).clone())
    }

    /// After a fault, which rolls back whatever had begun.
    pub fn disconnect(&mut self) {
        self.database = None;
    }

    pub fn write(&mut self, batch: Batch, offsets: &Offsets) -> Result<Confirmation, Fault> {
        let (database, metrics) = (self.database()?, self.service.metrics.clone());
        let moves: Vec<_> = (offsets.iter())
            .map(|(&at, &to)| Move {
                partition: self.in_log(at),
                from: self.stored.insert(at, to),
                to,
            })
            .collect();
        Ok(Box::pin(async move {
            let written = database.write(&batch, &moves).await?;
            metrics.written.add(written.rows);
            metrics.conflicts.add(written.conflicts);
            metrics.ignored.add(written.expired);
            written.refused.iter().for_each(|rejected| metrics.note_reject(rejected));
            Ok(())
        }))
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
