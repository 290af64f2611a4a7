//! Numbered parcels in a redb file, whose commits are atomic and synced.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use culvert_model::{Fault, OrWait, Parcel, avro};
use redb::{Database, Error, ReadableDatabase, ReadableTable, TableDefinition};

use crate::config::{Overflow, Spool};

/// Each with its count of messages.
const PARCELS: TableDefinition<u64, (u64, &[u8])> = TableDefinition::new("parcels");

const CACHE_BYTES: usize = 4 << 20;

pub(super) type Numbered = (u64, Arc<Parcel>);

#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

impl Held {
    fn add(&mut self, (messages, bytes): (u64, &[u8])) {
        (self.messages, self.bytes) = (self.messages + messages, self.bytes + bytes.len() as u64);
    }

    fn remove(&mut self, (messages, bytes): (u64, &[u8])) {
        (self.messages, self.bytes) = (self.messages - messages, self.bytes - bytes.len() as u64);
    }
}

#[derive(Default)]
pub(super) struct Outcome {
    /// The last of the new parcels that was stored, or dropped by policy.
    pub(super) through: Option<u64>,
    pub(super) dropped: u64,
}

pub(super) struct Disk {
    path: PathBuf,
    /// `None` after a failure, when redb must open the file anew.
    database: Option<Database>,
    pub(super) held: Held,
}

impl Disk {
    /// With the highest number that it holds.
    pub(super) fn open(directory: PathBuf, name: &str) -> Result<(Disk, u64), Fault> {
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).map_err(|error| {
            let cause = format_args!("the spool directory {}: {error}", directory.display());
            Fault::fatal(cause, "Set spool.dir to one that can be written")
        })?;
        let mut disk = Disk { path: directory.join(name), database: None, held: Held::default() };
        let last = disk.with(|database, _| {
            Ok(database.begin_read()?.open_table(PARCELS)?.last()?.map_or(0, |row| row.0.value()))
        })?;
        Ok((disk, last))
    }

    fn with<T>(
        &mut self,
        work: impl FnOnce(&Database, &mut Held) -> Result<T, Error>,
    ) -> Result<T, Fault> {
        let attempt = || {
            let database = match self.database.take() {
                Some(database) => database,
                None => self.reopen()?,
            };
            let mut held = self.held;
            let done = work(&database, &mut held)?;
            (self.database, self.held) = (Some(database), held);
            Ok::<_, Error>(done)
        };
        attempt().or_wait_for(format_args!("the spool {}", self.path.display()))
    }

    fn reopen(&mut self) -> Result<Database, Error> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(&self.path)?;
        // Only a new file is written to, so that one on a full disk can still be emptied.
        if database.begin_read()?.list_tables()?.next().is_none() {
            let transaction = database.begin_write()?;
            transaction.open_table(PARCELS)?;
            transaction.commit()?;
        }
        let mut held = Held::default();
        for row in database.begin_read()?.open_table(PARCELS)?.iter()? {
            held.add(row?.1.value());
        }
        self.held = held;
        Ok(database)
    }

    /// In one commit, forgets what is `confirmed` and stores as many of `new` as the policy allows.
    pub(super) fn update(
        &mut self,
        confirmed: u64,
        new: &[Numbered],
        settings: &Spool,
    ) -> Result<Outcome, Fault> {
        let limit = settings.max_size.as_u64();
        self.with(|database, held| {
            let (transaction, mut outcome, mut bytes) =
                (database.begin_write()?, Outcome::default(), Vec::new());
            let mut table = transaction.open_table(PARCELS)?;
            table.retain_in(..=confirmed, |_, row| {
                held.remove(row);
                false
            })?;
            for (number, parcel) in new {
                let messages = parcel.messages() as u64;
                match settings.overflow {
                    Overflow::Wait if held.bytes >= limit => break,
                    Overflow::DropNewest if held.bytes >= limit => outcome.dropped += messages,
                    _ => {
                        bytes.clear();
                        avro::encode(&**parcel, None, &mut bytes);
                        table.insert(number, (messages, bytes.as_slice()))?;
                        held.add((messages, &bytes));
                    }
                }
                outcome.through = Some(*number);
            }
            while settings.overflow == Overflow::DropOldest
                && held.bytes > limit
                && let Some((_, row)) = table.pop_first()?
            {
                held.remove(row.value());
                outcome.dropped += row.value().0;
            }
            drop(table);
            transaction.commit()?;
            Ok(outcome)
        })
    }

    /// The next parcels, until they come to `bytes`.
    pub(super) fn read(&mut self, after: u64, bytes: usize) -> Result<Vec<Numbered>, Fault> {
        let rows = self.with(|database, _| {
            let (table, mut rows, mut total) =
                (database.begin_read()?.open_table(PARCELS)?, Vec::new(), 0);
            for row in table.range(after + 1..)? {
                let (number, row) = row?;
                rows.push(
                    avro::decode(row.value().1, None)
                        .map(|parcel| (number.value(), Arc::new(parcel))),
                );
                total += row.value().1.len();
                if total >= bytes {
                    break;
                }
            }
            Ok(rows)
        })?;
        rows.into_iter().collect::<Result<_, _>>().map_err(|cause| {
            Fault::fatal(
                format_args!("the spool {}: {cause}", self.path.display()),
                "Run the release that wrote it, or a later one",
            )
        })
    }
}
