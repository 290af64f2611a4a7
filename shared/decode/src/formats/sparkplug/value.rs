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
        // By way of its digits, so that 3.61 is not 3.609999895095825.
        Sent::Float(number) => {
            Value::Double(number.to_compact_string().parse().unwrap_or(f64::NAN))
        }
        Sent::Double(number) => Value::Double(number),
        Sent::Boolean(flag) => Value::Bool(flag),
        Sent::String(ref text) => text_or_number(text),
        Sent::Bytes(_) | Sent::DataSet(_) | Sent::Template(_) => {
            return Err(Unusable::Flagged("not_a_scalar"));
        }
    }))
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
    let properties = PropertySet::decode(metric.properties.clone()?).ok()?;
    properties.values.get(properties.keys.iter().position(|key| key == "Quality")?)?.int_value
}
