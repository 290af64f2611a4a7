use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use culvert_model::Time;

#[expect(clippy::disallowed_methods, reason = "the one place that reads the wall clock")]
pub fn now() -> Time {
    SystemTime::now().into()
}

/// A receipt time, later than any that this process gave before.
pub fn stamp() -> Time {
    stamps(1)
}

/// The first of `count` consecutive receipt times.
pub(crate) fn stamps(count: usize) -> Time {
    static NEXT: AtomicI64 = AtomicI64::new(0);
    let now = now().0;
    Time(NEXT.update(Relaxed, Relaxed, |next| next.max(now) + count as i64).max(now))
}
