//! What the rules take from a reading.

use culvert_model::{AlertKind, Installation, Metrics, Reading, Text, Value};

use crate::battery::Charge;
use crate::span::numbers;
use crate::track::{CERTAIN_TILT, Level, Sample, turn};

/// The metrics that rules know, whatever the letter case of their names.
pub(crate) struct Known<'a> {
    cover_open: Option<bool>,
    tilt_deg: Option<f64>,
    water_mm: Option<f64>,
    distance_mm: Option<f64>,
    pub(crate) rssi_dbm: Option<f64>,
    pub(crate) gateway_id: Option<&'a Text>,
    pub(crate) charge: Charge,
}

impl Known<'_> {
    pub(crate) fn of(metrics: &Metrics) -> Known<'_> {
        const NAMES: [&str; 10] = [
            "cover_open",
            "tilt_deg",
            "water_mm",
            "distance_mm",
            "rssi_dbm",
            "gateway_id",
            "battery_v",
            "battery_pct",
            "battery_low",
            "temp_c",
        ];
        let mut found = [None; NAMES.len()];
        for (name, value) in metrics.iter() {
            if let Some(index) = NAMES.iter().position(|known| known.eq_ignore_ascii_case(name)) {
                found[index] = Some(value);
            }
        }
        let [
            cover_open,
            tilt_deg,
            water_mm,
            distance_mm,
            rssi_dbm,
            gateway_id,
            volts,
            percent,
            says_low,
            temp_c,
        ] = found;
        let number = |value: Option<&Value>| value?.as_f64().filter(|number| number.is_finite());
        Known {
            cover_open: cover_open.and_then(as_flag),
            tilt_deg: number(tilt_deg),
            water_mm: number(water_mm),
            distance_mm: number(distance_mm),
            rssi_dbm: number(rssi_dbm),
            gateway_id: gateway_id
                .and_then(|id| if let Value::Text(id) = id { Some(id) } else { None })
                .filter(|id| id.len() <= 256),
            charge: Charge {
                // A device that is sending has more than no volts: that is a failed measurement.
                volts: number(volts).filter(|volts| *volts > 0.0),
                percent: number(percent).filter(|percent| (0.0..=100.0).contains(percent)),
                says_low: says_low.and_then(as_flag),
                temp_c: number(temp_c),
            },
        }
    }

    pub(crate) fn sample(&self, reading: &Reading, installation: Option<&Installation>) -> Sample {
        let tilt = self.tilt_deg.map(|degrees| turn(0.0, degrees * 10.0).round() as i32);
        // A sensor in a lifted cover looks at the street.
        let is_lifted = self.cover_open == Some(true)
            || tilt.is_some_and(|tilt| f64::from(tilt.abs()) > CERTAIN_TILT);
        let from_distance =
            installation.and_then(|it| it.height_mm).zip(self.distance_mm).filter(|_| !is_lifted);
        let mm = self.water_mm.or(from_distance.map(|(height, distance)| height - distance));
        let is_blind =
            |name| reading.flags.get(name).is_some_and(|why| why.starts_with("blind_zone"));
        let blind = || {
            (!is_lifted && (is_blind("distance_mm") || is_blind("water_mm")))
                .then_some(Level::Blind)
        };
        Sample {
            at: reading.observed_at,
            flag: self.cover_open,
            tilt,
            level: mm.map(|mm| Level::Mm(mm.round() as i32)).or_else(blind),
        }
    }

    pub(crate) fn evidence(&self, kind: AlertKind, sample: Sample) -> Metrics {
        match (kind, sample.level) {
            (AlertKind::CoverTripped, _) => {
                let mut evidence = numbers([("tilt_deg", self.tilt_deg)]);
                evidence
                    .extend(self.cover_open.map(|is_open| ("cover_open", Value::Bool(is_open))));
                evidence
            }
            (_, Some(Level::Mm(mm))) => Metrics::from_iter([("water_mm", Value::Long(mm.into()))]),
            (_, level) => Metrics::from_iter(level.map(|_| ("blind_zone", Value::Bool(true)))),
        }
    }
}

fn as_flag(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(is_set) => Some(*is_set),
        Value::Text(word) => match word.trim().to_ascii_lowercase().as_str() {
            "true" | "open" | "opened" | "on" | "yes" => Some(true),
            "false" | "closed" | "close" | "off" | "no" => Some(false),
            _ => None,
        },
        number => number.as_f64().map(|number| number != 0.0),
    }
}
