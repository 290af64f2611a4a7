//! `cover_tripped`: a device's flag, or tilt from the cover's own resting angle.

use std::time::Duration;

use culvert_model::{AlertKind, Time};
use serde::{Deserialize, Serialize};

use super::Limits;
use super::lane::{HOLD, Machine, Run, Standing};
use super::ring::Sample;

/// No traffic tilts a cover this far, in tenths of a degree, so there is nothing to wait for.
pub(crate) const CERTAIN_TILT: f64 = 450.0;

const READINGS_TO_LEARN_REST: i32 = 20;

/// A cover that rocks as it is put back is still one episode.
const REJOIN: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cover {
    reset_at: Option<Time>,
    rest: f64,
    learnt: i32,
    /// Since when `rest` has been only the first thing heard, which may have been an open cover.
    doubted_since: Option<Time>,
    // Each signal stands until its own next value: some devices report only what changed.
    is_flagged: bool,
    is_tilted: bool,
    /// A device has debounced its own flag.
    run_had_flag: bool,
    run: Option<Run>,
}

/// The shorter way round, in tenths of a degree.
pub(crate) fn turn(from: f64, to: f64) -> f64 {
    match to - from {
        direct if direct.abs() <= 1800.0 => direct,
        direct => (direct + 1800.0).rem_euclid(3600.0) - 1800.0,
    }
}

impl Machine for Cover {
    const KIND: AlertKind = AlertKind::CoverTripped;

    fn reset(&mut self, sample: &Sample, reset_at: Option<Time>) {
        if reset_at != self.reset_at {
            // Whoever moved or rezeroed the device has seen to the cover that it was in.
            Run::close(&mut self.run, reset_at.unwrap_or(sample.at));
            *self = Cover { reset_at, run_had_flag: true, run: self.run, ..Cover::default() };
        }
    }

    fn step(&mut self, sample: &Sample, limits: &Limits, _: Option<Time>) {
        let off_rest = sample.tilt.map(|tilt| self.off_rest(tilt.into(), sample, limits));
        let was_open = self.is_flagged || self.is_tilted;
        // A signal that saw the cover lifted can also see it put back, for both.
        match (sample.flag, off_rest) {
            (Some(false), None) if self.is_flagged => self.is_tilted = false,
            (None, Some(off)) if self.is_tilted && off < limits.tilt_clear => {
                self.is_flagged = false
            }
            _ => {}
        }
        self.is_flagged = sample.flag.unwrap_or(self.is_flagged);
        self.is_tilted = off_rest.map_or(self.is_tilted, |off| {
            off >= if self.is_tilted { limits.tilt_clear } else { limits.tilt_raise }
        });

        let is_open = self.is_flagged || self.is_tilted;
        if is_open && !was_open {
            let rejoin =
                if std::mem::take(&mut self.run_had_flag) { Duration::ZERO } else { REJOIN };
            Run::open(&mut self.run, sample.at, rejoin, Standing::Tentative);
        }
        self.run_had_flag |= self.is_flagged;
        if let Some(run @ Run { standing: Standing::Tentative, end: None, .. }) = &mut self.run {
            if self.is_flagged
                || off_rest.is_some_and(|off| off > CERTAIN_TILT)
                || sample.at.since(run.start) >= HOLD
            {
                run.standing = Standing::Firm;
            } else if !is_open {
                run.standing = Standing::Void;
            }
        }
        if !is_open {
            Run::close(&mut self.run, sample.at);
        }
    }

    fn run(&self) -> Option<Run> {
        self.run
    }
}

impl Cover {
    /// How far the cover is from its rest, which it learns from the first quiet readings.
    fn off_rest(&mut self, tilt: f64, sample: &Sample, limits: &Limits) -> f64 {
        if self.learnt < READINGS_TO_LEARN_REST && !sample.flag.unwrap_or(self.is_flagged) {
            self.learn(tilt, sample, limits);
        }
        let is_level_likelier = self.doubted_since.is_some() && self.rest.abs() > CERTAIN_TILT;
        turn(if is_level_likelier { 0.0 } else { self.rest }, tilt).abs()
    }

    fn learn(&mut self, tilt: f64, sample: &Sample, limits: &Limits) {
        let turned = turn(self.rest, tilt);
        if self.learnt == 0 {
            let is_vouched_for = self.reset_at.is_some() || tilt.abs() < limits.tilt_raise;
            (self.rest, self.learnt, self.doubted_since) =
                (tilt, 1, (!is_vouched_for).then_some(sample.at));
        } else if turned.abs() < limits.tilt_clear {
            self.learnt += 1;
            self.rest += turned / f64::from(self.learnt);
            if self.learnt == READINGS_TO_LEARN_REST
                && let Some(first) = self.doubted_since.take()
                && let Some(run) =
                    self.run.as_mut().filter(|run| run.start == first && !self.run_had_flag)
            {
                // It has never moved: the sensor is mounted that way.
                (run.standing, self.is_tilted) = (Standing::Void, false);
            }
        } else if let Some(first) = self.doubted_since.filter(|_| tilt.abs() < limits.tilt_clear) {
            // It is level now, so it was open then.
            self.run = self.run.or(Some(Run {
                start: first,
                end: Some(sample.at),
                standing: Standing::Firm,
            }));
            (self.rest, self.learnt, self.doubted_since) = (tilt, 1, None);
        }
    }
}
