//! A sensor's recent samples, and the rules that place a late one among them.
//!
//! The newest sample only steps each rule's machine. Any other is put in its place and the machines
//! are run again, so the episodes are those of the samples in order of time.

mod cover;
mod lane;
mod ring;
mod water;

use culvert_model::{AlertKind, Metrics, Time};
use serde::{Deserialize, Serialize};

use crate::Thresholds;
use crate::span::Outlet;
pub(crate) use cover::{CERTAIN_TILT, turn};
use lane::{Lane, Machine, Trigger};
use ring::Ring;
pub(crate) use ring::{Level, Sample};

/// Six hours of readings a minute apart.
const RECENT: usize = 364;

/// Before those, only samples that changed a machine are kept: enough to place an old trip, and to
/// know it when it comes again.
const EDGES: usize = 56;

/// The ring is thinned once in this many samples at most.
const SLACK: usize = 28;

const EPOCHS: usize = 8;

/// Thresholds as the machines take them. Tilt is in tenths of a degree.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    tilt_raise: f64,
    tilt_clear: f64,
    high_mm: Option<f64>,
    deadband_mm: f64,
    rise_mm: f64,
}

impl Limits {
    pub(crate) fn new(thresholds: &Thresholds, depth_mm: Option<f64>) -> Limits {
        let of_depth = depth_mm.map(|depth| depth * thresholds.water_high_pct / 100.0);
        Limits {
            tilt_raise: 10.0 * thresholds.tilt_raise_deg,
            tilt_clear: 10.0 * thresholds.tilt_clear_deg.min(thresholds.tilt_raise_deg),
            high_mm: [Some(thresholds.water_high_mm), of_depth]
                .into_iter()
                .flatten()
                .find(|mm| *mm > 0.0),
            deadband_mm: thresholds.water_deadband_mm,
            rise_mm: thresholds.water_rise_mm,
        }
    }
}

/// A changed threshold holds from then on, and rewrites no past episode.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Epoch {
    from: Time,
    limits: Limits,
}

/// What held at each time.
struct Terms<'a> {
    /// Never empty.
    epochs: &'a [Epoch],
    resets: &'a [Time],
}

impl Terms<'_> {
    fn step(&self, machine: &mut impl Machine, sample: &Sample) {
        let epoch =
            self.epochs.iter().rfind(|epoch| epoch.from <= sample.at).unwrap_or(&self.epochs[0]);
        let reset_at = self.reset_before(sample);
        machine.reset(sample, reset_at);
        machine.step(sample, &epoch.limits, reset_at);
    }

    fn reset_before(&self, sample: &Sample) -> Option<Time> {
        self.resets.iter().rfind(|reset| **reset <= sample.at).copied()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Track {
    ring: Ring,
    epochs: Vec<Epoch>,
    /// When the device was moved or rezeroed, in order.
    resets: Vec<Time>,
    cover: Lane<cover::Cover>,
    high: Lane<water::High>,
    rising: Lane<water::Rising>,
}

impl Track {
    pub(crate) fn record(
        &mut self,
        sample: Sample,
        limits: Limits,
        resets: &[Time],
        evidence: &dyn Fn(AlertKind) -> Metrics,
        outlet: &mut Outlet<'_>,
    ) {
        let is_newest = self.ring.newest() < Some(sample.at);
        if is_newest && self.epochs.last().is_none_or(|epoch| epoch.limits != limits) {
            self.epochs.drain(..self.epochs.len().saturating_sub(EPOCHS - 1));
            self.epochs.reserve_exact(1);
            self.epochs.push(Epoch { from: sample.at, limits });
        }
        let is_reset = self.resets != resets;
        if is_reset {
            self.resets = resets.to_vec();
        }
        let terms = Terms { epochs: &self.epochs, resets };

        let mut is_current = [false; 3];
        if is_newest {
            self.ring.push(sample);
            if !is_reset {
                is_current = [
                    self.cover.append(&sample, &terms),
                    self.high.append(&sample, &terms),
                    self.rising.append(&sample, &terms),
                ];
            }
        } else if !(Some(sample.at) > self.cover.since() && insert(&mut self.ring, sample)
            || is_reset)
        {
            return;
        }
        if is_current != [true; 3] {
            let (samples, trigger) = (self.ring.samples(), Trigger { at: sample.at, evidence });
            self.cover.refold(&samples, &terms, &trigger, outlet);
            self.high.refold(&samples, &terms, &trigger, outlet);
            self.rising.refold(&samples, &terms, &trigger, outlet);
        }
        if self.ring.len() >= RECENT + EDGES + SLACK {
            self.thin();
        }
    }

    fn thin(&mut self) {
        let (samples, terms) =
            (self.ring.samples(), Terms { epochs: &self.epochs, resets: &self.resets });
        let (old, recent) = samples.split_at(samples.len() - RECENT);
        // A rise is in the run of the points, so no edge could stand for it.
        self.rising.settle(old, &terms);

        let mut is_decisive = vec![false; old.len()];
        self.cover.mark_decisive(old, &terms, &mut is_decisive);
        self.high.mark_decisive(old, &terms, &mut is_decisive);
        let edges: Vec<_> = old
            .iter()
            .zip(is_decisive)
            .filter_map(|(sample, is_kept)| is_kept.then_some(*sample))
            .collect();
        let (settled, kept) = edges.split_at(edges.len().saturating_sub(EDGES));
        self.cover.settle(settled, &terms);
        self.high.settle(settled, &terms);
        self.ring = Ring::of(&[kept, recent].concat());
    }

    pub(crate) fn has_overdue(&self, now: Time) -> bool {
        self.cover.has_overdue(now)
    }

    pub(crate) fn release(&mut self, outlet: &mut Outlet<'_>) {
        self.cover.release(outlet);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.cover.is_raised() || self.high.is_raised() || self.rising.is_raised()
    }

    pub(crate) fn clear_all(&mut self, at: Time, outlet: &mut Outlet<'_>) {
        self.cover.clear_all(at, outlet);
        self.high.clear_all(at, outlet);
        self.rising.clear_all(at, outlet);
    }
}

/// Returns false for a repeat.
fn insert(ring: &mut Ring, sample: Sample) -> bool {
    let mut samples = ring.samples();
    match samples.binary_search_by_key(&sample.at, |other| other.at) {
        Ok(index) if samples[index].merged(sample) == samples[index] => return false,
        Ok(index) => samples[index] = samples[index].merged(sample),
        Err(index) => samples.insert(index, sample),
    }
    *ring = Ring::of(&samples);
    true
}
