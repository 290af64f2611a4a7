//! How long to leave the socket unread. Few, large reads spare both ends most of their TCP work.

use std::time::Duration;

use crate::pace;

/// The limit on a rest lies between these, by how fast bytes come.
const FOR_MANY_BYTES: Duration = Duration::from_millis(3);
const FOR_FEW_BYTES: Duration = Duration::from_millis(6);

/// Half of Linux's first receive buffer. Behind a full one, a stock Mosquitto soon drops messages.
const SAFE_BYTES: usize = 64 << 10;

/// What has been read since the last rest began.
#[derive(Default)]
pub(super) struct Intake {
    pub(super) messages: usize,
    pub(super) bytes: usize,
}

impl Intake {
    /// For an intake that came in `elapsed`.
    pub(super) fn rest(&self, elapsed: Duration) -> Duration {
        // A pause before a burst must not make it look slow.
        let safe = elapsed.min(FOR_FEW_BYTES).mul_f64(SAFE_BYTES as f64 / self.bytes.max(1) as f64);
        pace::linger(self.messages, safe.clamp(FOR_MANY_BYTES, FOR_FEW_BYTES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rest_is_longest_for_many_messages_of_few_bytes() {
        let micros = |messages, kib: usize, elapsed_ms| {
            let elapsed = Duration::from_millis(elapsed_ms);
            Intake { messages, bytes: kib << 10 }.rest(elapsed).as_micros()
        };
        assert_eq!(micros(0, 0, 0), 0);
        assert_eq!(micros(2, 1, 4), 250);
        assert_eq!(micros(256, 32, 4), 6_000);
        assert_eq!(micros(256, 64, 4), 4_000);
        assert_eq!(micros(256, 512, 4), 3_000);
        assert_eq!(micros(256, 512, 60_000), 3_000);
    }
}
