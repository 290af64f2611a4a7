//! `battery_low`, a hard floor, and `battery_decay`, which warns weeks before it.
//!
//! A lithium cell's voltage is flat for years, moves more with the weather than with age, and then
//! falls within weeks. So each day's median is compared, at one temperature, with the same device's
//! level one to three months before.

use culvert_model::{AlertKind, Time, Value};
use serde::{Deserialize, Serialize};

use crate::Thresholds;
use crate::span::{Latch, Outlet, numbers};
use crate::statistics::{median, slope};

const HOUR: i64 = 3_600_000_000;
const DAYS_KEPT: i32 = 90;

/// The baseline leaves out the newest days, which may hold the fall: a month, or half of them.
const DAYS_UNJUDGED: usize = 30;
const DAYS_TO_JUDGE: usize = 14;

/// Four days of five, because a day of retransmissions sags too.
const WITNESSES: (usize, usize) = (4, 5);

/// A single reading this far under the floor is no transmit sag.
const DEEPEST_SAG_V: f64 = 0.3;
const LOW_READINGS: i32 = 3;

/// A sustained step up is a new battery.
const REPLACED_V: f64 = 0.15;
const REPLACED_PCT: f64 = 30.0;

/// Without a thermometer, the threshold must clear a cold snap.
const UNCOMPENSATED: f64 = 3.0;

const PCT_WARNING_DAYS: f64 = 45.0;

pub(crate) struct Charge {
    pub(crate) volts: Option<f64>,
    pub(crate) percent: Option<f64>,
    pub(crate) says_low: Option<bool>,
    pub(crate) temp_c: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Battery {
    newest: Option<Time>,
    is_in_volts: bool,
    /// The first value of each hour of the newest day.
    today: Vec<Day>,
    days: Vec<Day>,
    /// Readings in a row under the floor, or, when negative, well above it.
    low_streak: i32,
    low: Latch,
    decay: Latch,
    /// Frozen while `decay` is raised.
    baseline: Option<Baseline>,
}

/// Thousandths of a volt or hundredths of a percent, and tenths of a degree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Day {
    day: u16,
    temp: i16,
    level: i32,
}

const NO_TEMP: i16 = i16::MIN;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Baseline {
    /// Millivolts at `temp`.
    level: f64,
    temp: Option<f64>,
    per_temp: f64,
}

enum Outlook {
    Healthy,
    Failing { days_left: f64 },
}

impl Day {
    fn temp(self) -> Option<f64> {
        (self.temp != NO_TEMP).then_some(self.temp.into())
    }
}

impl Battery {
    pub(crate) fn judge(
        &mut self,
        at: Time,
        charge: &Charge,
        thresholds: &Thresholds,
        outlet: &mut Outlet<'_>,
    ) {
        if self.newest >= Some(at)
            || (charge.volts.or(charge.percent).is_none() && charge.says_low.is_none())
        {
            return;
        }
        self.judge_floor(at, charge, thresholds, outlet);
        let is_new_hour = self.newest.replace(at).is_none_or(|last| last.0 / HOUR != at.0 / HOUR);
        if charge.volts.is_some() && !std::mem::replace(&mut self.is_in_volts, true) {
            (self.today, self.days) = Default::default();
        }
        let level = if self.is_in_volts {
            charge.volts.map(|volts| volts * 1e3)
        } else {
            charge.percent.map(|percent| percent * 1e2)
        };
        let Some(level) = level.filter(|_| is_new_hour || self.today.is_empty()) else { return };
        let day = (at.0 / (24 * HOUR)) as u16;
        if let Some(ended) = self.today.first().map(|first| first.day).filter(|ended| *ended != day)
        {
            self.end_day(ended);
            self.judge_days(at, thresholds, outlet);
        }
        let temp =
            charge.temp_c.map_or(NO_TEMP, |degrees| ((degrees * 10.0) as i16).max(NO_TEMP + 1));
        self.today.push(Day { day, temp, level: level.round() as i32 });
    }

    fn judge_floor(
        &mut self,
        at: Time,
        charge: &Charge,
        thresholds: &Thresholds,
        outlet: &mut Outlet<'_>,
    ) {
        let under_volts = charge.volts.map(|volts| thresholds.battery_low_v - volts);
        let under_percent = charge.percent.map(|percent| thresholds.battery_low_pct - percent);
        let is_surely_low = charge.says_low == Some(true)
            || under_volts >= Some(DEEPEST_SAG_V)
            || under_percent >= Some(0.0);
        let is_well = under_volts < Some(-REPLACED_V) && under_percent < Some(-REPLACED_PCT / 2.0);
        self.low_streak = if is_surely_low {
            LOW_READINGS
        } else if under_volts > Some(0.0) {
            self.low_streak.clamp(0, LOW_READINGS) + 1
        } else if is_well {
            self.low_streak.clamp(-LOW_READINGS, 0) - 1
        } else {
            0
        };
        if self.low_streak >= LOW_READINGS {
            let values = [("battery_v", charge.volts), ("battery_pct", charge.percent)];
            self.low.raise(AlertKind::BatteryLow, at, || numbers(values), outlet);
        } else if self.low_streak <= -LOW_READINGS {
            self.low.clear(AlertKind::BatteryLow, at, outlet);
        }
    }

    fn end_day(&mut self, day: u16) {
        let temp = median(self.today.iter().filter_map(|hour| hour.temp()))
            .map_or(NO_TEMP, |temp| temp as i16);
        let level =
            median(self.today.drain(..).map(|hour| hour.level.into())).unwrap_or_default() as i32;
        self.days.retain(|kept| i32::from(day) - i32::from(kept.day) < DAYS_KEPT);
        self.days.reserve_exact(1);
        self.days.push(Day { day, temp, level });
    }

    fn judge_days(&mut self, at: Time, thresholds: &Thresholds, outlet: &mut Outlet<'_>) {
        if self.was_replaced() {
            self.days.drain(..self.days.len() - 2);
            self.baseline = None;
            return self.decay.clear(AlertKind::BatteryDecay, at, outlet);
        }
        let outlook = if thresholds.battery_drop_v == 0.0 {
            Some(Outlook::Healthy)
        } else if self.is_in_volts {
            self.outlook_by_volts(thresholds)
        } else {
            self.outlook_by_percent(thresholds)
        };
        match outlook {
            Some(Outlook::Failing { days_left }) => {
                let level = self.days.last().map(|day| f64::from(day.level));
                let value = if self.is_in_volts {
                    ("battery_v", level.map(|mv| mv / 1e3))
                } else {
                    ("battery_pct", level.map(|it| it / 1e2))
                };
                let mut evidence =
                    numbers([value, ("days_left", Some(days_left.clamp(0.0, 365.0).round()))]);
                evidence.insert("as_of", Value::Long(at.0));
                self.decay.revise(AlertKind::BatteryDecay, at, evidence, outlet);
            }
            Some(Outlook::Healthy) => {
                self.baseline = None;
                self.decay.clear(AlertKind::BatteryDecay, at, outlet);
            }
            None => {}
        }
    }

    fn was_replaced(&self) -> bool {
        let [.., a, b, c, d] = self.days[..] else { return false };
        let step = if self.is_in_volts { REPLACED_V * 1e3 } else { REPLACED_PCT * 1e2 };
        // Two sagging days also end in a step up, but not while the cell is failing.
        let before = if self.decay.is_raised() {
            b.level
        } else {
            self.days.iter().rev().skip(2).take(5).map(|day| day.level).max().unwrap_or(a.level)
        };
        let is_recovered = self.baseline.is_none_or(|baseline| baseline.drop(d) < step / 2.0);
        f64::from(c.level.min(d.level)) - f64::from(before) >= step && is_recovered
    }

    /// `None` where there is no telling.
    fn outlook_by_volts(&mut self, thresholds: &Thresholds) -> Option<Outlook> {
        let baseline = self.baseline.or_else(|| Baseline::of(&self.days))?;
        let limit = thresholds.battery_drop_v
            * 1e3
            * if baseline.temp.is_some() { 1.0 } else { UNCOMPENSATED };
        let newest = |count: usize| {
            self.days.iter().rev().take(count).map(|day| (f64::from(day.day), baseline.drop(*day)))
        };
        if newest(2 * WITNESSES.1).all(|(_, drop)| drop < limit / 2.0) {
            return Some(Outlook::Healthy);
        }
        if !self.decay.is_raised()
            && newest(WITNESSES.1).filter(|(_, drop)| *drop >= limit).count() < WITNESSES.0
        {
            return None;
        }
        // The fall is close to exponential, so its logarithm is extended to the empty cell's.
        let logarithms: Vec<_> = newest(DAYS_TO_JUDGE)
            .filter(|(_, drop)| *drop > limit / 3.0)
            .map(|(day, drop)| (day, drop.ln()))
            .collect();
        let growth = slope(&logarithms, 1.0).unwrap_or_default().max(1e-3);
        let today = f64::from(self.days.last()?.day) + 1.0;
        let now =
            median(logarithms.iter().map(|(day, logarithm)| logarithm + growth * (today - day)))?;
        let empty = (baseline.level - thresholds.battery_empty_v * 1e3).max(1.0).ln();
        self.baseline = Some(baseline);
        Some(Outlook::Failing { days_left: (empty - now) / growth })
    }

    fn outlook_by_percent(&self, thresholds: &Thresholds) -> Option<Outlook> {
        let points: Vec<_> = self
            .days
            .iter()
            .rev()
            .take(DAYS_UNJUDGED)
            .map(|day| (f64::from(day.day), f64::from(day.level) / 1e2))
            .collect();
        let percent = median(points.iter().take(3).map(|(_, percent)| *percent))?;
        let fall =
            slope(&points, 3.0).filter(|_| points.len() >= DAYS_TO_JUDGE / 2).map(|slope| -slope);
        let days_left = percent / fall.unwrap_or_default().max(1e-3);
        let margin = if self.decay.is_raised() { 2.0 } else { 1.0 };
        let is_failing = percent <= 2.0 * margin * thresholds.battery_low_pct
            || days_left <= margin * PCT_WARNING_DAYS;
        Some(if is_failing { Outlook::Failing { days_left } } else { Outlook::Healthy })
    }

    pub(crate) fn clear_all(&mut self, at: Time, outlet: &mut Outlet<'_>) {
        self.low.clear(AlertKind::BatteryLow, at, outlet);
        self.decay.clear(AlertKind::BatteryDecay, at, outlet);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.low.is_raised() || self.decay.is_raised()
    }
}

impl Baseline {
    fn of(days: &[Day]) -> Option<Baseline> {
        let older = days
            .get(..days.len() - DAYS_UNJUDGED.min(days.len() / 2))
            .filter(|_| days.len() >= DAYS_TO_JUDGE)?;
        let points: Vec<_> =
            older.iter().filter_map(|day| Some((day.temp()?, f64::from(day.level)))).collect();
        let temp =
            median(points.iter().map(|(temp, _)| *temp)).filter(|_| 2 * points.len() > older.len());
        // Cells lose 1 to 4 mV a degree. Weeks of even weather cannot show how much this one does.
        let per_temp = slope(&points, 20.0).map_or(0.25, |slope| slope.clamp(0.05, 0.5));
        let mut baseline = Baseline { level: 0.0, temp, per_temp };
        baseline.level = -median(older.iter().map(|day| baseline.drop(*day)))?;
        Some(baseline)
    }

    /// Millivolts under the baseline that the day's temperature does not explain.
    fn drop(&self, day: Day) -> f64 {
        let warmer = day.temp().zip(self.temp).map_or(0.0, |(temp, usual)| temp - usual);
        self.level + self.per_temp * warmer - f64::from(day.level)
    }
}
