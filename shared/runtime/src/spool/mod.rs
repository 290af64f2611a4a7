//! The queue between a broker and the next step. A parcel is durable once that step confirms it,
//! or, when that is slow, once it is on disk.
//!
//! It is one queue wherever its parcels are, so going to disk neither repeats nor reorders any.

mod carry;
mod disk;
mod save;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_model::{Fault, OrWait, Parcel, Time};
use parking_lot::{Condvar, Mutex};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::{Notify, oneshot};

use crate::kafka::Confirmation;
use crate::{Service, clock};
pub use carry::Onward;
use disk::{Disk, Numbered};

/// Once its window is full, a stock Mosquitto's queue lasts 200 ms at 5,000 messages a second.
const TAKES_OVER_AFTER: Duration = Duration::from_millis(100);

/// So much is worth sending at once, and is all that an edge has in flight.
const AMPLE_BYTES: usize = 512 << 10;

const NOT_IN_FILE_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Spool {
    name: String,
    /// Earlier files that could not be read, until an operator removes them.
    pub(crate) damaged_files: usize,
    queue: Mutex<Queue>,
    disk: Mutex<Disk>,
    wakes_saver: Condvar,
    has_parcel: Notify,
    has_load: Notify,
}

/// Parcels are numbered from 1. Those up to `saved` are on disk, unless confirmed or dropped.
#[derive(Default)]
struct Queue {
    unsaved: VecDeque<Unsaved>,
    last: u64,
    saved: u64,
    confirmed: u64,
    /// What was confirmed when the disk was last written.
    forgotten: u64,
    /// Since the carrier last looked.
    gathered_bytes: usize,
    /// No unconfirmed parcel was received before this.
    waiting_since: Time,
    on_disk: u64,
    dropped: u64,
    is_saver_idle: bool,
    /// It is only being emptied.
    is_abandoned: bool,
    is_closed: bool,
}

struct Unsaved {
    number: u64,
    parcel: Arc<Parcel>,
    pushed_at: Instant,
    durable: oneshot::Sender<()>,
}

impl Queue {
    fn is_behind(&self) -> bool {
        self.unsaved.front().is_some_and(|oldest| {
            oldest.pushed_at.elapsed().max(clock::now().since(self.waiting_since))
                > TAKES_OVER_AFTER
        })
    }

    fn can_forget(&self) -> bool {
        self.forgotten < self.confirmed.min(self.saved)
    }

    fn is_finished(&self) -> bool {
        self.is_closed || (self.is_abandoned && self.confirmed == self.last)
    }

    fn release(&mut self, through: u64) {
        while let Some(released) = self.unsaved.pop_front_if(|it| it.number <= through) {
            _ = released.durable.send(());
        }
    }
}

impl Spool {
    /// Waits while another process has it.
    pub fn open(service: &Service, source: &str, client_id: &str) -> Result<Spool, Fault> {
        let path = path(service, source, client_id)?;
        let disk = service.keep_trying(|| Disk::open(&path))?;
        let spool = Spool::on(disk, source);
        service.metrics.spools_damaged.set_for_broker(source, spool.damaged_files as i64);
        Ok(spool)
    }

    fn on(disk: Disk, source: &str) -> Spool {
        let (last, on_disk) = (disk.held.last, disk.held.messages);
        let queue = Queue { last, saved: last, on_disk, ..Queue::default() }.into();
        let (wakes_saver, has_parcel, has_load) = Default::default();
        Spool {
            name: source.to_owned(),
            damaged_files: disk.damaged_files,
            queue,
            disk: disk.into(),
            wakes_saver,
            has_parcel,
            has_load,
        }
    }

    /// Sends on what was left under an earlier client id, unless another process has its file.
    pub fn carry_abandoned(
        service: &Service,
        source: &str,
        client_id: &str,
        onward: impl Onward,
    ) -> Result<(), Fault> {
        let path = path(service, source, client_id)?;
        let disk = path
            .exists()
            .then(|| {
                Disk::open(&path)
                    .inspect_err(|why| tracing::warn!("not sending on an earlier spool: {why}"))
                    .ok()
            })
            .flatten();
        let Some(disk) = disk.filter(|disk| disk.held.last > 0) else { return Ok(()) };
        tracing::info!("sending on {} messages from {}", disk.held.messages, path.display());
        let spool = Spool::on(disk, source);
        spool.queue.lock().is_abandoned = true;
        spool.carry(service, onward)?;
        spool.forget(service)
    }

    /// Adds to the filters that the spool has been filled by, and returns those it had before.
    pub fn exchange_filters(&self, filters: &[String]) -> Result<Vec<String>, Fault> {
        self.disk.lock().exchange_filters(filters)
    }

    /// Messages on disk, and those that the overflow policy has dropped since it was opened.
    pub(crate) fn depth_and_dropped(&self) -> (u64, u64) {
        let queue = self.queue.lock();
        (queue.on_disk, queue.dropped)
    }

    /// Whether the next step has confirmed everything.
    pub(crate) fn is_empty(&self) -> bool {
        let queue = self.queue.lock();
        queue.confirmed == queue.last
    }

    /// Whether nothing more will be carried.
    pub fn is_finished(&self) -> bool {
        self.queue.lock().is_finished()
    }

    pub(crate) fn push(&self, parcel: Parcel) -> Confirmation {
        let (mut queue, (durable, confirmation)) = (self.queue.lock(), oneshot::channel());
        if queue.confirmed == queue.last {
            queue.waiting_since = clock::now();
        }
        queue.last += 1;
        queue.gathered_bytes += parcel.bytes();
        let (number, parcel) = (queue.last, Arc::new(parcel));
        queue.unsaved.push_back(Unsaved { number, parcel, pushed_at: Instant::now(), durable });
        if std::mem::take(&mut queue.is_saver_idle) || queue.is_behind() {
            self.wakes_saver.notify_one();
        }
        if queue.gathered_bytes >= AMPLE_BYTES {
            self.has_load.notify_one();
        }
        self.has_parcel.notify_one();
        Box::pin(async { confirmation.await.or_wait_for("the spool") })
    }

    /// Ends the carrier's rest.
    pub(crate) fn hurry(&self) {
        self.has_load.notify_one();
    }

    /// Nothing more will be pushed.
    pub(crate) fn close(&self) {
        self.queue.lock().is_closed = true;
        self.wakes_saver.notify_one();
        self.has_parcel.notify_one();
    }

    /// The parcels that follow `after`, until they come to `bytes`.
    fn next(&self, after: u64, bytes: usize) -> Result<Vec<Numbered>, Fault> {
        let (mut queue, mut after) = (self.queue.lock(), after);
        while after < queue.saved {
            let saved = queue.saved;
            drop(queue);
            let stored = self.disk.lock().read(after, bytes)?;
            if !stored.is_empty() {
                return Ok(stored);
            }
            (queue, after) = (self.queue.lock(), saved);
        }
        let (start, mut total) = (queue.unsaved.partition_point(|it| it.number <= after), 0);
        let fits = |it: &&Unsaved| {
            total += it.parcel.bytes();
            total - it.parcel.bytes() < bytes
        };
        Ok(queue
            .unsaved
            .range(start..)
            .take_while(fits)
            .map(|it| (it.number, it.parcel.clone()))
            .collect())
    }

    fn confirm(&self, through: u64, received_at: Time) {
        let mut queue = self.queue.lock();
        (queue.confirmed, queue.waiting_since) = (through, received_at);
        queue.release(through);
    }
}

fn path(service: &Service, source: &str, client_id: &str) -> Result<PathBuf, Fault> {
    let [source, id] = [source, client_id].map(|text| utf8_percent_encode(text, NOT_IN_FILE_NAME));
    Ok(service.config.spool.directory()?.join(format!("{source}.{id}.redb")))
}
