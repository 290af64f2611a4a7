//! The thread that puts overdue parcels on disk, and takes confirmed ones off it.

use std::time::{Duration, Instant};

use culvert_model::Fault;

use super::disk::Numbered;
use super::{Spool, TAKES_OVER_AFTER};
use crate::Service;

/// Forgetting can wait: a parcel that is sent again changes nothing.
const FORGET_EVERY: Duration = Duration::from_millis(250);

impl Spool {
    /// Until it is closed. While the disk fails, parcels stay in memory, unacknowledged.
    pub(crate) fn keep_saving(&self, service: &Service) {
        let (concern, mut saved_at) = (format!("{} spool", self.name), Instant::now());
        loop {
            service.metrics.spooled.set_for_broker(&self.name, self.queue.lock().on_disk as i64);
            let (overdue, is_closed) = self.await_overdue();
            let mut outcome = Ok(());
            if !overdue.is_empty() {
                (outcome, saved_at) = (self.save(service, &overdue), Instant::now());
            } else if saved_at.elapsed() > FORGET_EVERY {
                (outcome, saved_at) = (self.forget(service), Instant::now());
            }
            match outcome {
                _ if is_closed => return,
                Ok(()) => service.health.clear(&concern),
                Err(fault) => {
                    service.health.wait(&concern, fault.to_string());
                    std::thread::sleep(FORGET_EVERY);
                }
            }
        }
    }

    /// It may come back with none. Also says whether the spool is closed.
    fn await_overdue(&self) -> (Vec<Numbered>, bool) {
        let mut queue = self.queue.lock();
        if !queue.is_closed && !queue.is_behind() {
            let is_idle = queue.unsaved.is_empty();
            let pause = if is_idle { 4 * FORGET_EVERY } else { TAKES_OVER_AFTER / 5 };
            queue.is_saver_idle = is_idle;
            self.wakes_saver.wait_for(&mut queue, pause);
        }
        let is_behind = queue.is_behind();
        let overdue = queue.unsaved.iter().take_while(|_| is_behind);
        (overdue.map(|it| (it.number, it.parcel.clone())).collect(), queue.is_closed)
    }

    /// Takes what is confirmed off the disk.
    pub(crate) fn forget(&self, service: &Service) -> Result<(), Fault> {
        let can_forget = self.queue.lock().can_forget();
        if can_forget { self.save(service, &[]) } else { Ok(()) }
    }

    fn save(&self, service: &Service, new: &[Numbered]) -> Result<(), Fault> {
        let confirmed = self.queue.lock().confirmed;
        let outcome = self.disk.lock().update(confirmed, new, &service.config.spool)?;
        service.metrics.spool_dropped.add(outcome.dropped as usize);

        let mut queue = self.queue.lock();
        let through = outcome.through.unwrap_or(queue.saved);
        queue.release(through);
        (queue.saved, queue.on_disk, queue.forgotten) = (through, outcome.held, confirmed);
        queue.dropped += outcome.dropped;
        match new.last() {
            Some((last, _)) if through < *last => {
                Err(Fault::waiting_for("room in the spool", "it has reached spool.max_size"))
            }
            _ => Ok(()),
        }
    }
}
