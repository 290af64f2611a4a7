//! One metric of a mapping: where it comes from, and how it becomes the right value.

use std::collections::BTreeMap;

use compact_str::format_compact;
use culvert_model::{Text, Value};
use serde::{Deserialize, Deserializer, de};

use super::path::field_name;
use super::units::Unit;
use crate::draft::Draft;
use crate::number::{quantity, text_or_number};

#[derive(Clone, Debug)]
pub(super) struct MetricRule {
    pub(super) name: Text,
    pub(super) from: Vec<String>,
    sentinels: Vec<(Value, Text)>,
    values: Vec<(Value, Value)>,
    /// `None` where the value is only renamed.
    arithmetic: Option<Arithmetic>,
}

#[derive(Clone, Debug)]
struct Arithmetic {
    absolute: bool,
    scale: f64,
    offset: f64,
    from_unit: Option<&'static Unit>,
    to_unit: Option<&'static Unit>,
    min: f64,
    max: f64,
    below_min: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    from: Option<Sources>,
    sentinels: Option<Sentinels>,
    values: BTreeMap<String, Value>,
    absolute: bool,
    scale: Option<f64>,
    offset: Option<f64>,
    unit: Option<String>,
    min: Option<f64>,
    max: Option<f64>,
    below_min: Option<Text>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`from` is a name or a list of names")]
enum Sources {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`sentinels` is a list of values, or a table of value = \"reason\"")]
enum Sentinels {
    Unexplained(Vec<Value>),
    Explained(BTreeMap<String, Text>),
}

pub(super) fn rules<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<MetricRule>, D::Error> {
    let rule = |(name, settings): (String, Settings)| {
        MetricRule::new(&name, settings)
            .map_err(|why| de::Error::custom(format_args!("metric `{name}`: {why}")))
    };
    BTreeMap::deserialize(from)?.into_iter().map(rule).collect()
}

impl MetricRule {
    fn new(name: &str, settings: Settings) -> Result<MetricRule, String> {
        let Settings {
            from,
            sentinels,
            values,
            absolute,
            scale,
            offset,
            unit,
            min,
            max,
            below_min,
        } = settings;
        let unknown = |unit: &str| format!("unknown unit {unit:?}; use one of {}", Unit::all());
        let from_unit = unit
            .as_deref()
            .map(|unit| Unit::named(unit).ok_or_else(|| unknown(unit)))
            .transpose()?;
        let to_unit = Unit::of_metric(name);
        if let Some(Unit { quantity, .. }) =
            from_unit.filter(|from| to_unit.is_none_or(|to| to.quantity != from.quantity))
        {
            return Err(format!(
                "end its name in the unit of {quantity} to convert to, as in water_mm"
            ));
        }
        let is_numeric =
            absolute || to_unit.is_some() || scale.or(offset).or(min).or(max).is_some();
        let (min, max) = (min.unwrap_or(f64::MIN), max.unwrap_or(f64::MAX));
        if min > max {
            return Err("min is above max".to_owned());
        }
        let from = match from {
            None => vec![name.to_owned()],
            Some(Sources::One(path)) => vec![path],
            Some(Sources::Several(paths)) => paths,
        };
        Ok(MetricRule {
            name: name.into(),
            from: from.iter().map(|path| field_name(path)).collect::<Result<_, _>>()?,
            sentinels: match sentinels {
                None => Vec::new(),
                Some(Sentinels::Unexplained(values)) => {
                    values.into_iter().map(|value| (value, "no_reading".into())).collect()
                }
                Some(Sentinels::Explained(reasons)) => {
                    reasons.into_iter().map(|(value, why)| (key(&value), why)).collect()
                }
            },
            values: values.into_iter().map(|(sent, meant)| (key(&sent), meant)).collect(),
            arithmetic: is_numeric.then(|| Arithmetic {
                absolute,
                scale: scale.unwrap_or(1.0),
                offset: offset.unwrap_or(0.0),
                from_unit,
                to_unit,
                min,
                max,
                below_min: below_min.unwrap_or("out_of_range".into()),
            }),
        })
    }

    /// Which of the draft's metrics this one is made from.
    pub(super) fn source(&self, draft: &Draft) -> Option<usize> {
        self.from.iter().find_map(|from| draft.position_of(from))
    }

    /// The value, or the flag that stands in its place.
    pub(super) fn convert(&self, draft: &Draft, source: usize) -> Result<Value, Text> {
        let (source_name, sent) = &draft.metrics[source];
        let flag = |why: &str| format_compact!("{why}: {sent:?}");
        let measured = match sent {
            Value::Text(text) => quantity(text),
            number => number.as_f64().map(|number| (number, draft.unit_of(source_name))),
        };
        let is_sent = |known: &Value| match (known, sent) {
            (Value::Text(known), Value::Text(sent)) => known.eq_ignore_ascii_case(sent.trim()),
            (Value::Bool(known), Value::Text(sent)) => {
                sent.eq_ignore_ascii_case(if *known { "true" } else { "false" })
            }
            _ => {
                known == sent || measured.is_some_and(|(number, _)| known.as_f64() == Some(number))
            }
        };
        if let Some((_, why)) = self.sentinels.iter().find(|(known, _)| is_sent(known)) {
            return Err(flag(why));
        }
        if let Some((_, meant)) = self.values.iter().find(|(known, _)| is_sent(known)) {
            return Ok(meant.clone());
        }
        match (&self.arithmetic, measured) {
            (None, _) if self.values.is_empty() => Ok(sent.clone()),
            (Some(arithmetic), Some((number, unit))) => {
                match arithmetic.apply(number, unit).map_err(flag)? {
                    // Unchanged, so an integer above 2^53 stays exact.
                    result if Some(result) == sent.as_f64() => Ok(sent.clone()),
                    result if result.fract() == 0.0 && result.abs() < 1e15 => {
                        Ok(Value::Long(result as i64))
                    }
                    result => Ok(Value::Double(result)),
                }
            }
            _ => Err(flag("unreadable")),
        }
    }
}

impl Arithmetic {
    /// A unit in the payload overrules the mapping's.
    fn apply(&self, sent: f64, unit: &str) -> Result<f64, &str> {
        let mut value = if self.absolute { sent.abs() } else { sent } * self.scale + self.offset;
        let from_unit = if unit.is_empty() { self.from_unit } else { Unit::named(unit) };
        match (from_unit, self.to_unit) {
            (Some(from), Some(to)) => value = from.convert(value, to).ok_or("wrong_unit")?,
            (None, Some(_)) if !unit.is_empty() => return Err("wrong_unit"),
            _ => {}
        }
        if value != sent && value.abs() < 1e6 {
            // 1.42 m is 1420 mm, not 1419.9999999999998.
            value = (value * 1e9).round() / 1e9;
        }
        match value {
            _ if value < self.min => Err(&self.below_min),
            _ if value <= self.max => Ok(value),
            _ => Err("out_of_range"),
        }
    }
}

/// A table's key is always text, whatever it stands for.
fn key(text: &str) -> Value {
    text.parse().map_or_else(|_| text_or_number(text), Value::Bool)
}
