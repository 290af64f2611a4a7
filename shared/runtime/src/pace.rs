//! How long to let the next batch gather. Wake-ups cost more than work, but waiting costs latency.

use std::time::Duration;

/// A wait in proportion to the last batch. It fades to nothing under so many records a second,
/// and above that grows to its limit.
pub(crate) struct Pace(u64);

impl Pace {
    /// A broker with a small window sends nothing meanwhile, and so is held to this rate.
    pub(crate) const INGRESS: Pace = Pace(20_000);

    /// Low enough that a slow host reaches it in small batches, or they would never grow.
    pub(crate) const CONSUMER: Pace = Pace(8_000);

    pub(crate) fn linger(&self, records: usize, longest: Duration) -> Duration {
        Duration::from_micros(records as u64 * 1_000_000 / self.0).min(longest)
    }
}
