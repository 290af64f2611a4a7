//! What a compacted topic adds up to, in memory.

use std::ops::Deref;

use culvert_model::{Action, Actions, Fault, Register, Registration, avro};

use super::{ACTIONS, ASSETS, AvroReader, Cluster, Follower};

pub trait Table: Default {
    type Record: avro::Record;
    const TOPIC: &str;

    /// A record may come twice.
    fn take(&mut self, record: Self::Record);
}

impl Table for Register {
    type Record = Registration;
    const TOPIC: &str = ASSETS;

    fn take(&mut self, registration: Registration) {
        self.apply(registration);
    }
}

impl Table for Actions {
    type Record = Action;
    const TOPIC: &str = ACTIONS;

    fn take(&mut self, action: Action) {
        self.apply(action);
    }
}

/// A table that follows its topic.
pub struct Mirror<T: Table> {
    follower: Follower<T::Record>,
    table: T,
}

impl<T: Table> Mirror<T> {
    pub fn open(cluster: &Cluster) -> Result<Self, Fault> {
        // Following begins first, so that nothing falls between the two.
        let follower = Follower::of_tail(cluster, &cluster.table(T::TOPIC)?)?;
        Ok(Mirror { follower, table: cluster.read_table()? })
    }

    /// Takes what has come, without waiting.
    pub fn catch_up(&mut self) -> Result<(), Fault> {
        self.follower.catch_up(|record| self.table.take(record))
    }
}

impl<T: Table> Deref for Mirror<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.table
    }
}

impl Cluster {
    pub fn register(&self) -> Result<Register, Fault> {
        self.read_table()
    }

    fn read_table<T: Table>(&self) -> Result<T, Fault> {
        let (topic, mut records) = (self.table(T::TOPIC)?, AvroReader::new(&self.service)?);
        let (partitions, mut table) = (Vec::from_iter(0..topic.partitions), T::default());
        self.service.keep_trying(|| {
            self.scan(&topic, &partitions, |record| {
                records
                    .read(record.value())
                    .map(|read| read.into_iter().for_each(|it| table.take(it)))
            })
        })?;
        Ok(table)
    }
}
