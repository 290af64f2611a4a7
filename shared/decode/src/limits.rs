//! What one message may hold. Each limit is far above what devices send.

use culvert_model::{Reject, RejectCode};

pub struct Limit {
    pub most: usize,
    what: &'static str,
}

pub const PAYLOAD_BYTES: Limit = Limit { most: 1 << 20, what: "bytes in a payload" };
pub const NESTING: Limit = Limit { most: 32, what: "levels of nesting" };
pub const READINGS: Limit = Limit { most: 10_000, what: "readings in a message" };
pub const METRICS: Limit = Limit { most: 10_000, what: "metrics in a reading" };
pub const MESSAGE_METRICS: Limit = Limit { most: 100_000, what: "metrics in a message" };
pub const ID_BYTES: Limit = Limit { most: 256, what: "bytes in a sensor id or district" };
pub const NAME_BYTES: Limit = Limit { most: 256, what: "bytes in a metric's name" };

pub const COORDINATE_SYSTEMS: Limit = Limit { most: 4, what: "coordinate systems in a message" };
pub const BIRTH_BYTES: Limit =
    Limit { most: 4 << 20, what: "bytes of names in the births of one Sparkplug node" };

impl Limit {
    #[inline]
    pub fn check(&self, count: usize) -> Result<(), Reject> {
        if count <= self.most { Ok(()) } else { Err(self.exceeded()) }
    }

    #[cold]
    fn exceeded(&self) -> Reject {
        RejectCode::OverLimit.because(format_args!("over the limit of {} {}", self.most, self.what))
    }
}
