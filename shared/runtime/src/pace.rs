//! How long to let the next batch gather. Wake-ups cost more than work, but waiting costs latency.

use std::time::Duration;

/// Low enough that a slow host reaches it in small batches, or they would never grow.
const RECORDS_A_SECOND: u64 = 8_000;

/// A wait in proportion to the last batch. It fades to nothing below that rate, and above it grows
/// to its limit.
pub(crate) fn linger(records: usize, longest: Duration) -> Duration {
    Duration::from_micros(records as u64 * 1_000_000 / RECORDS_A_SECOND).min(longest)
}
