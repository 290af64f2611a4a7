use culvert_model::{Metrics, Value};
use serde::Deserialize;

const FLAG: &str = "cover_open";
const TILT: &str = "tilt_deg";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CoverRule {
    pub raise_deg: f64,
    pub clear_deg: f64,
}

impl Default for CoverRule {
    fn default() -> Self {
        CoverRule { raise_deg: 15.0, clear_deg: 8.0 }
    }
}

impl CoverRule {
    pub(crate) fn validate(&self) -> Result<(), String> {
        if 0.0 < self.clear_deg && self.clear_deg <= self.raise_deg {
            return Ok(());
        }
        Err("alerts.cover.clear_deg must be above 0 and at most raise_deg".to_owned())
    }

    /// Either sign is enough to raise. `None` between the thresholds, or with neither metric.
    pub(crate) fn is_open(&self, metrics: &Metrics) -> Option<bool> {
        let flag = metrics.find(FLAG).and_then(|(_, value)| says_open(value));
        let tilt = metrics.find(TILT).and_then(|(_, value)| value.as_f64()).map(from_level);
        match (flag, tilt) {
            (Some(true), _) => Some(true),
            (_, Some(tilt)) if tilt >= self.raise_deg => Some(true),
            (_, Some(tilt)) => (tilt < self.clear_deg).then_some(false),
            (flag, None) => flag,
        }
    }
}

/// 359° and −1° are both one degree from level.
fn from_level(angle: f64) -> f64 {
    ((angle + 180.0).rem_euclid(360.0) - 180.0).abs()
}

fn says_open(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(open) => Some(*open),
        Value::Text(word) => match word.trim().to_ascii_lowercase().as_str() {
            "true" | "open" | "opened" | "on" | "yes" => Some(true),
            "false" | "closed" | "close" | "off" | "no" => Some(false),
            _ => None,
        },
        number => number.as_f64().map(|number| number != 0.0),
    }
}

pub(crate) fn evidence(metrics: &Metrics) -> Metrics {
    let brief = |value: &Value| says_open(value).is_some();
    ([FLAG, TILT].into_iter())
        .filter_map(|name| Some((name, metrics.find(name).filter(|(_, v)| brief(v))?.1.clone())))
        .collect()
}
