//! `weak_signal`: a link that is poor on average, not one faded frame.

use culvert_model::{AlertKind, Time};
use serde::{Deserialize, Serialize};

use crate::Thresholds;
use crate::span::{Latch, Outlet, numbers};

const READINGS_AVERAGED: i32 = 8;
const READINGS_TO_JUDGE: i32 = 5;
const HYSTERESIS_DB: f64 = 5.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Signal {
    newest: Option<Time>,
    count: i32,
    average_dbm: f64,
    pub(crate) weak: Latch,
}

impl Signal {
    pub(crate) fn judge(
        &mut self,
        at: Time,
        rssi_dbm: f64,
        thresholds: &Thresholds,
        outlet: &mut Outlet<'_>,
    ) {
        // Modems say "unknown" with 0 or 99.
        if self.newest >= Some(at) || !(-200.0..0.0).contains(&rssi_dbm) {
            return;
        }
        (self.newest, self.count) = (Some(at), (self.count + 1).min(READINGS_AVERAGED));
        self.average_dbm += (rssi_dbm - self.average_dbm) / f64::from(self.count);
        if self.count >= READINGS_TO_JUDGE && self.average_dbm < thresholds.weak_signal_dbm {
            self.weak.raise(
                AlertKind::WeakSignal,
                at,
                || numbers([("rssi_dbm", Some(self.average_dbm.round()))]),
                outlet,
            );
        } else if self.average_dbm > thresholds.weak_signal_dbm + HYSTERESIS_DB {
            self.weak.clear(AlertKind::WeakSignal, at, outlet);
        }
    }
}
