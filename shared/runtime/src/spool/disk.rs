//! Numbered parcels in a redb file, whose commits are atomic and synced.

use std::fs::{DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use culvert_model::{Fault, OrWait, Parcel, avro};
use redb::{Database, Error, ReadableDatabase, ReadableTable, TableDefinition};

use crate::config::{Overflow, Spool};

/// Each with its count of messages.
const PARCELS: TableDefinition<u64, (u64, &[u8])> = TableDefinition::new("parcels");

const FILTERS: TableDefinition<&str, ()> = TableDefinition::new("filters");

const CACHE_BYTES: usize = 4 << 20;

pub(super) type Numbered = (u64, Arc<Parcel>);

#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    pub(super) messages: u64,
    bytes: u64,
    /// No parcel has a higher number.
    pub(super) last: u64,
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
    /// The messages that are then on disk.
    pub(super) held: u64,
}

pub(super) struct Disk {
    path: PathBuf,
    /// `None` after a failure, when redb must open the file anew.
    database: Option<Database>,
    pub(super) held: Held,
    pub(super) damaged_files: usize,
    /// For a file that is begun anew.
    filters: Vec<String>,
}

impl Disk {
    /// A file that is damaged is set aside, since waiting would also lose what comes next.
    pub(super) fn open(path: &Path) -> Result<Disk, Fault> {
        let directory = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(|error| {
            let cause = format_args!("the spool directory {}: {error}", directory.display());
            Fault::fatal(cause, "Set spool.dir to one that can be written")
        })?;
        let aside = path.with_extension("damaged-").to_string_lossy().into_owned();
        let files = directory.read_dir().into_iter().flatten().flatten();
        let damaged_files =
            files.filter(|file| file.path().to_string_lossy().starts_with(&aside)).count();
        let mut disk = Disk {
            path: path.to_owned(),
            database: None,
            held: Held::default(),
            damaged_files,
            filters: Vec::new(),
        };
        // redb panics on some pages that make no sense.
        let opened = catch_unwind(AssertUnwindSafe(|| disk.open_checked()))
            .unwrap_or_else(|_| Err(Error::Corrupted("a page is unreadable".to_owned())));
        match opened {
            Err(error) if is_damage(&error) => {
                let mut names = (1..).map(|count| PathBuf::from(format!("{aside}{count}")));
                let aside = names.find(|name| !name.exists()).unwrap_or_default();
                std::fs::rename(path, &aside).or_wait_for(disk.name())?;
                tracing::error!(
                    "{} is damaged: {error}. Its messages are unsent, in {}",
                    disk.name(),
                    aside.display()
                );
                Disk::open(path)
            }
            opened => Ok(Disk { database: Some(opened.or_wait_for(disk.name())?), ..disk }),
        }
    }

    /// redb looks at its checksums by itself only after a crash.
    fn open_checked(&mut self) -> Result<Database, Error> {
        let mut database = self.reopen()?;
        match (self.held.last > 0).then(|| database.check_integrity().map_err(Error::from)) {
            Some(Err(error)) if is_damage(&error) => Err(error),
            // Checking writes too, which a full disk refuses.
            Some(Err(_)) => {
                drop(database);
                self.reopen()
            }
            _ => Ok(database),
        }
    }

    fn name(&self) -> String {
        format!("the spool {}", self.path.display())
    }

    pub(super) fn exchange_filters(&mut self, filters: &[String]) -> Result<Vec<String>, Fault> {
        self.filters = filters.to_vec();
        self.with(|database, _| {
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(FILTERS)?;
            let earlier = table.iter()?.map(|row| row.map(|row| row.0.value().to_owned()));
            let earlier = earlier.collect::<Result<_, _>>()?;
            filters.iter().try_for_each(|filter| table.insert(filter.as_str(), ()).map(drop))?;
            drop(table);
            transaction.commit()?;
            Ok(earlier)
        })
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
        attempt().or_wait_for(self.name())
    }

    fn reopen(&mut self) -> Result<Database, Error> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(&self.path)?;
        // Only a new file is written to, so that one on a full disk can still be emptied.
        if database.begin_read()?.list_tables()?.next().is_none() {
            let transaction = database.begin_write()?;
            transaction.open_table(PARCELS)?;
            let mut filters = transaction.open_table(FILTERS)?;
            self.filters
                .iter()
                .try_for_each(|filter| filters.insert(filter.as_str(), ()).map(drop))?;
            drop(filters);
            transaction.commit()?;
        }
        let mut held = Held::default();
        for row in database.begin_read()?.open_table(PARCELS)?.iter()? {
            let (number, row) = row?;
            held.add(row.value());
            held.last = number.value();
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
        let mut outcome = self.commit(confirmed, new, settings);
        // Deleting needs room too, so a full disk gets it back only from an empty file.
        if outcome.is_err() && self.truncate(confirmed) {
            self.held = Held::default();
            outcome = self.commit(confirmed, new, settings);
        }
        outcome
    }

    /// Not if another process has taken the file since the failure, which let go of its lock.
    fn truncate(&mut self, confirmed: u64) -> bool {
        let is_done = |held: Held| (1..=confirmed).contains(&held.last);
        is_done(self.held)
            && !matches!(self.reopen(), Err(Error::DatabaseAlreadyOpen))
            && is_done(self.held)
            && File::create(&self.path).is_ok()
    }

    fn commit(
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
                    _ if *number <= confirmed => {}
                    Overflow::Wait if held.bytes >= limit => break,
                    Overflow::DropNewest if held.bytes >= limit => outcome.dropped += messages,
                    _ => {
                        bytes.clear();
                        avro::encode(&**parcel, None, &mut bytes);
                        table.insert(number, (messages, bytes.as_slice()))?;
                        held.add((messages, &bytes));
                        held.last = *number;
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
            Ok(Outcome { held: held.messages, ..outcome })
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
                format_args!("{}: {cause}", self.name()),
                "Run the release that wrote it, or a later one",
            )
        })
    }
}

fn is_damage(error: &Error) -> bool {
    match error {
        Error::Io(error) => {
            matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
        }
        error => matches!(error, Error::Corrupted(_)),
    }
}
