//! `water_high` and `water_rising`.

use std::time::Duration;

use culvert_model::{AlertKind, Time};
use serde::{Deserialize, Serialize};

use super::Limits;
use super::lane::{Machine, Run, Standing};
use super::ring::{Level, Sample};

/// Water that comes back this soon is the same event.
const REJOIN: Duration = Duration::from_hours(1);

/// From this share of the threshold, a level that becomes too near to measure has passed it.
const NEAR: f64 = 0.6;

const WINDOW: Duration = Duration::from_mins(15);

/// A slow sensor's three points may take this long.
const LONGEST_WINDOW: Duration = Duration::from_hours(2);

/// Points are thinned to about this far apart.
const SPACING: Duration = Duration::from_secs(150);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct High {
    is_near: bool,
    run: Option<Run>,
}

impl Machine for High {
    const KIND: AlertKind = AlertKind::WaterHigh;

    fn step(&mut self, sample: &Sample, limits: &Limits, _: Option<Time>) {
        match (sample.level, limits.high_mm) {
            (None, _) => {}
            (_, None) => Run::close(&mut self.run, sample.at),
            (Some(Level::Blind), _) if self.is_near => {
                Run::open(&mut self.run, sample.at, REJOIN, Standing::Firm)
            }
            (Some(Level::Blind), _) => {}
            (Some(Level::Mm(mm)), Some(high)) => {
                let mm = f64::from(mm);
                self.is_near = mm >= NEAR * high;
                if mm >= high {
                    Run::open(&mut self.run, sample.at, REJOIN, Standing::Firm);
                } else if mm < high - limits.deadband_mm {
                    Run::close(&mut self.run, sample.at);
                }
            }
        }
    }

    fn run(&self) -> Option<Run> {
        self.run
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Rising {
    recent: Vec<Gauged>,
    run: Option<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Gauged {
    at: Time,
    mm: i32,
}

impl Machine for Rising {
    const KIND: AlertKind = AlertKind::WaterRising;

    fn step(&mut self, sample: &Sample, limits: &Limits, reset_at: Option<Time>) {
        let (Some(Level::Mm(mm)), at) = (sample.level, sample.at) else { return };
        let count = self.recent.len();
        let is_kept = |(index, point): (usize, &Gauged)| {
            let window = if index + 2 < count { WINDOW } else { LONGEST_WINDOW };
            at <= point.at + window && Some(point.at) >= reset_at
        };
        let stale = self.recent.iter().enumerate().position(is_kept).unwrap_or(count);
        self.recent.drain(..stale);

        if let [earlier @ .., previous] = self.recent.as_slice() {
            // As a share of the threshold, at the same rate over a longer time.
            let rise = |from: &Gauged, to: i32| {
                let windows = ((at.0 - from.at.0) as f64 / WINDOW.as_micros() as f64).max(1.0);
                (f64::from(to) - f64::from(from.mm)) / (limits.rise_mm * windows)
            };
            match earlier.iter().min_by_key(|point| point.mm) {
                _ if limits.rise_mm == 0.0 => Run::close(&mut self.run, at),
                // The point between must show it too, or one wild echo would.
                Some(low) if rise(low, mm) >= 1.0 && rise(low, previous.mm) >= 0.25 => {
                    Run::open(&mut self.run, at, REJOIN, Standing::Firm)
                }
                low if rise(low.unwrap_or(previous), mm) < 0.25 => Run::close(&mut self.run, at),
                _ => {}
            }
        }
        if let [.., before, last] = self.recent[..]
            && last.at < before.at + SPACING
        {
            self.recent.pop();
        }
        self.recent.push(Gauged { at, mm });
    }

    fn run(&self) -> Option<Run> {
        self.run
    }
}
