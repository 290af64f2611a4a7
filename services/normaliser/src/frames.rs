//! Counts the LoRaWAN frames that never came. It is only a metric, so it starts anew with the process.

use std::collections::HashMap;

use culvert_model::{Reading, Text, Value};

const MOST_SENSORS: usize = 500_000;

/// A larger jump is a device that has joined again.
const LONGEST_GAP: i64 = 16_384;

#[derive(Default)]
pub(crate) struct Frames(HashMap<Text, i64>);

impl Frames {
    pub(crate) fn missed_before(&mut self, reading: &Reading) -> usize {
        let Some(Value::Long(count)) = reading.metrics.get("frame_count") else { return 0 };
        if self.0.len() >= MOST_SENSORS {
            self.0.clear();
        }
        let step =
            self.0.insert(reading.sensor_id.clone(), *count).map(|last| count.saturating_sub(last));
        step.filter(|step| (1..=LONGEST_GAP).contains(step)).map_or(0, |step| step as usize - 1)
    }
}
