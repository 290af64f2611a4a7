//! A client that is slow to make, and needed only now and then.

use std::time::{Duration, Instant};

use culvert_model::Fault;
use parking_lot::Mutex;

pub(super) struct Spare<T>(Mutex<Option<(T, Instant)>>);

impl<T> Default for Spare<T> {
    fn default() -> Self {
        Spare(Mutex::new(None))
    }
}

impl<T> Spare<T> {
    /// A client whose work failed is not kept: it may still hold that work.
    pub(super) fn with<R>(
        &self,
        make: impl FnOnce() -> Result<T, Fault>,
        work: impl FnOnce(&mut T) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let kept = self.0.lock().take();
        let mut client = kept.map_or_else(make, |(client, _)| Ok(client))?;
        work(&mut client).inspect(|_| *self.0.lock() = Some((client, Instant::now())))
    }

    pub(super) fn drop_if_unused_for(&self, time: Duration) {
        self.0.lock().take_if(|(_, used_at)| used_at.elapsed() > time);
    }
}
