use std::time::Duration;

/// How long to let the next batch gather, after one of `records`.
///
/// Wake-ups cost more than work, but waiting costs latency. A wait in proportion to the last batch
/// fades to nothing under 20,000 records a second, and above that grows to `longest`.
pub(crate) fn linger(records: usize, longest: Duration) -> Duration {
    Duration::from_micros(50 * records as u64).min(longest)
}
