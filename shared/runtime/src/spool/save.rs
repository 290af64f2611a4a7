//! The thread that puts overdue parcels on disk, and takes confirmed ones off it.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use culvert_model::Fault;

use super::{Spool, TAKES_OVER_AFTER, lock};
use crate::Service;
use crate::config::Overflow;

/// Forgetting can wait: a parcel that is sent again changes nothing.
const FORGET_EVERY: Duration = Duration::from_millis(250);

const SECOND: Duration = Duration::from_secs(1);

impl Spool {
    /// Until it is closed. While the disk fails, parcels stay in memory, unacknowledged.
    pub(crate) fn keep_saving(&self, service: &Service) {
        let (settings, concern) = (&service.config.spool, format!("{} spool", self.name));
        let (mut forgotten, mut updated_at, mut is_blocked) = (0, Instant::now(), false);
        loop {
            let mut queue = lock(&self.queue);
            service.metrics.spooled.set_for_broker(&self.name, queue.on_disk as i64);
            if !queue.is_closed && (is_blocked || !queue.is_behind()) {
                let pause = if queue.unsaved.is_empty() { SECOND } else { TAKES_OVER_AFTER / 5 };
                queue = self
                    .wakes_saver
                    .wait_timeout(queue, pause)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0;
            }
            let (is_behind, is_closed, confirmed) =
                (queue.is_behind(), queue.is_closed, queue.confirmed);
            let is_due = is_closed || updated_at.elapsed() > FORGET_EVERY;
            let can_forget = forgotten < confirmed.min(queue.saved);
            if is_blocked && !is_behind {
                service.health.clear(&concern);
                is_blocked = false;
            }
            if (is_behind && !is_blocked) || (is_due && (is_behind || can_forget)) {
                let overdue = queue.unsaved.iter().filter(|_| is_behind);
                let new: Vec<_> = overdue.map(|it| (it.number, it.parcel.clone())).collect();
                drop(queue);
                let mut disk = lock(&self.disk);
                let (outcome, on_disk) =
                    (disk.update(confirmed, &new, settings), disk.held.messages);
                drop(disk);
                let stored = outcome.and_then(|outcome| {
                    let mut queue = lock(&self.queue);
                    let through = outcome.through.unwrap_or(queue.saved);
                    queue.release(through);
                    (queue.saved, queue.on_disk, forgotten) = (through, on_disk, confirmed);
                    queue.dropped += outcome.dropped;
                    service.metrics.spool_dropped.add(outcome.dropped as usize);
                    let is_short = settings.overflow == Overflow::Wait
                        && new.last().is_some_and(|last| through < last.0);
                    if is_short {
                        Err(Fault::waiting_for(
                            "room in the spool",
                            "it has reached spool.max_size",
                        ))
                    } else {
                        Ok(())
                    }
                });
                match &stored {
                    Ok(()) => service.health.clear(&concern),
                    Err(fault) => service.health.wait(&concern, fault.to_string()),
                }
                (is_blocked, updated_at) = (stored.is_err(), Instant::now());
            }
            if is_closed {
                return;
            }
        }
    }
}
