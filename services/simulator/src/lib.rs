//! A seeded fleet of smart manhole covers.

mod fleet;
mod publisher;

pub use fleet::{Fleet, Sample, Trip};
pub use publisher::Publisher;
