//! The queue between a broker and the next step. A parcel is durable once that step confirms it,
//! or, when that is slow, once it is on disk.
//!
//! It is one queue wherever its parcels are, so going to disk neither repeats nor reorders any.

mod carry;
mod disk;
mod save;

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use culvert_model::{Fault, OrWait, Parcel, Time};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::{Notify, oneshot};

use crate::kafka::Confirmation;
use crate::{Service, clock};
pub use carry::{LOADS_IN_FLIGHT, Onward};
use disk::{Disk, Numbered};

/// Once its window is full, a stock Mosquitto's queue lasts 200 ms at 5,000 messages a second.
const TAKES_OVER_AFTER: Duration = Duration::from_millis(100);

const NOT_IN_FILE_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Spool {
    name: String,
    queue: Mutex<Queue>,
    disk: Mutex<Disk>,
    wakes_saver: Condvar,
    wakes_carrier: Notify,
}

/// Parcels are numbered from 1. Those up to `saved` are on disk, unless confirmed or dropped.
#[derive(Default)]
struct Queue {
    unsaved: VecDeque<Unsaved>,
    last: u64,
    saved: u64,
    confirmed: u64,
    /// No unconfirmed parcel was received before this.
    waiting_since: Time,
    on_disk: u64,
    dropped: u64,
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

    fn release(&mut self, through: u64) {
        while let Some(released) = self.unsaved.pop_front_if(|it| it.number <= through) {
            _ = released.durable.send(());
        }
    }
}

impl Spool {
    /// Waits while another process has it.
    pub fn open(service: &Service, source: &str, client_id: &str) -> Result<Spool, Fault> {
        let directory = service.config.spool.directory()?;
        let [source_part, id_part] =
            [source, client_id].map(|text| utf8_percent_encode(text, NOT_IN_FILE_NAME));
        let file = format!("{source_part}.{id_part}.redb");
        let (disk, last) = service.keep_trying(|| Disk::open(directory.clone(), &file))?;
        let queue = Queue { last, saved: last, on_disk: disk.held.messages, ..Queue::default() };
        let (wakes_saver, wakes_carrier) = Default::default();
        Ok(Spool {
            name: source.to_owned(),
            queue: queue.into(),
            disk: disk.into(),
            wakes_saver,
            wakes_carrier,
        })
    }

    /// Messages on disk, and those that the overflow policy has dropped since it was opened.
    pub fn depth_and_dropped(&self) -> (u64, u64) {
        let queue = lock(&self.queue);
        (queue.on_disk, queue.dropped)
    }

    pub(crate) fn push(&self, parcel: Parcel) -> Confirmation {
        let (mut queue, (durable, confirmation)) = (lock(&self.queue), oneshot::channel());
        if queue.confirmed == queue.last {
            queue.waiting_since = clock::now();
        }
        queue.last += 1;
        let (number, parcel) = (queue.last, Arc::new(parcel));
        queue.unsaved.push_back(Unsaved { number, parcel, pushed_at: Instant::now(), durable });
        if queue.unsaved.len() == 1 || queue.is_behind() {
            self.wakes_saver.notify_one();
        }
        self.wakes_carrier.notify_one();
        Box::pin(async { confirmation.await.or_wait_for("the spool") })
    }

    /// Nothing more will be pushed.
    pub(crate) fn close(&self) {
        lock(&self.queue).is_closed = true;
        self.wakes_saver.notify_one();
        self.wakes_carrier.notify_one();
    }

    /// The parcels that follow `after`, until they come to `bytes`.
    fn next(&self, after: u64, bytes: usize) -> Result<Vec<Numbered>, Fault> {
        let (mut queue, mut after) = (lock(&self.queue), after);
        while after < queue.saved {
            let saved = queue.saved;
            drop(queue);
            let stored = lock(&self.disk).read(after, bytes)?;
            if !stored.is_empty() {
                return Ok(stored);
            }
            (queue, after) = (lock(&self.queue), saved);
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
        let mut queue = lock(&self.queue);
        (queue.confirmed, queue.waiting_since) = (through, received_at);
        queue.release(through);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
