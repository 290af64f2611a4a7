//! A Sparkplug value, read by the type that its birth declared.

use compact_str::ToCompactString;
use culvert_model::Value;
use prost::Message;

use super::wire::{Metric, PropertySet, Sent, datatype};
use crate::number::text_or_number;

pub(super) enum Unusable {
    /// The reason goes in the reading's flags.
    Flagged(&'static str),
    /// Its sign depends on a type that nothing has declared.
    Untyped,
}

#[inline]
pub(super) fn read(metric: &Metric, datatype: u32) -> Result<Option<Value>, Unusable> {
    let Some(sent) = metric.value.as_ref().filter(|_| !metric.is_null) else { return Ok(None) };
    match quality(metric) {
        None | Some(192) => {}
        Some(500) => return Err(Unusable::Flagged("stale")),
        Some(_) => return Err(Unusable::Flagged("bad_quality")),
    }
    Ok(Some(match *sent {
        Sent::Int(bits) => integer(bits.into(), datatype)?,
        Sent::Long(bits) => integer(bits, datatype)?,
        Sent::Float(number) => Value::Double(as_written(number)),
        Sent::Double(number) => Value::Double(number),
        Sent::Boolean(flag) => Value::Bool(flag),
        Sent::String(ref text) => text_or_number(text),
        Sent::Bytes(_) | Sent::DataSet(_) | Sent::Template(_) => {
            return Err(Unusable::Flagged("not_a_scalar"));
        }
    }))
}

/// With the fewest decimals that give the same float, so that 3.61 is not 3.609999895095825.
fn as_written(number: f32) -> f64 {
    let exact = f64::from(number);
    let rounded = |scale: f64| (exact * scale + 0.5_f64.copysign(exact)) as i64 as f64 / scale;
    const SCALES: &[f64] = &[1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
    SCALES.iter().copied().map(rounded).find(|it| *it as f32 == number).unwrap_or(exact)
}

/// Some encoders extend a negative number's sign and some do not; its own width settles both.
fn integer(bits: u64, datatype: u32) -> Result<Value, Unusable> {
    Ok(Value::Long(match datatype {
        datatype::INT8 => (bits as i8).into(),
        datatype::INT16 => (bits as i16).into(),
        datatype::INT32 => (bits as i32).into(),
        datatype::INT64 => bits.cast_signed(),
        datatype::UINT8 => (bits as u8).into(),
        datatype::UINT16 => (bits as u16).into(),
        datatype::UINT32 => (bits as u32).into(),
        datatype::BOOLEAN => return Ok(Value::Bool(bits != 0)),
        datatype::UNKNOWN if bits > i8::MAX as u64 => return Err(Unusable::Untyped),
        _ => {
            return Ok(bits
                .try_into()
                .map_or_else(|_| Value::Text(bits.to_compact_string()), Value::Long));
        }
    }))
}

fn quality(metric: &Metric) -> Option<u32> {
    let properties = PropertySet::decode(metric.properties.as_deref()?).ok()?;
    properties.values.get(properties.keys.iter().position(|key| key == b"Quality")?)?.int_value
}
