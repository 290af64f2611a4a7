//! Alarm rules: pure functions of a sensor's readings, in event time.
//!
//! Cover and water episodes come from a [`track`] of recent samples, so readings may be late,
//! repeated or shuffled. Battery, signal and position follow the newest reading. Silence is judged
//! by [`silence`] for each partition, and by [`districts`] for all together.

mod battery;
pub mod districts;
mod geofence;
mod known;
mod sensor;
mod settings;
mod signal;
pub mod silence;
mod span;
mod statistics;
mod thresholds;
mod track;

pub use sensor::{Sensor, Watch};
pub use settings::Rules;
pub use thresholds::Thresholds;
