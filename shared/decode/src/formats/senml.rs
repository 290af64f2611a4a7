//! SenML in JSON (RFC 8428). A base name is a sensor, and its records of one time are one reading.

use compact_str::format_compact;
use culvert_model::{Point, Reject, RejectCode, Text, Time, TimeSource, Value};
use foldhash::HashMap;

use crate::context::Context;
use crate::draft::{Draft, storable_id};
use crate::findings::Findings;
use crate::json::{self, Json};
use crate::{fields, limits};

const VERSION: f64 = 10.0;

/// Smaller times count from now.
const ABSOLUTE_FROM: f64 = (1 << 28) as f64;

/// Each holds until a later record sets it again.
#[derive(Default)]
struct Base<'j> {
    name: &'j str,
    unit: &'j str,
    time: Option<Value>,
    value: Option<Value>,
    sum: Option<Value>,
}

pub(crate) fn read(context: &Context<'_>, findings: &mut Findings<'_>) -> Result<(), Reject> {
    json::parse(&json::text(context.message.payload)?, |pack| {
        let records =
            if let Json::Array(records) = pack { records } else { std::slice::from_ref(pack) };
        let (mut base, mut places, mut drafts) = (Base::default(), HashMap::default(), Vec::new());
        for record in records {
            base.update(record)?;
            let sensor_id = base.name.strip_suffix([':', '/']).unwrap_or(base.name);
            let time = time(&base, record, context)?;
            let place =
                *places.entry((sensor_id, time.map(|(time, _)| time))).or_insert(drafts.len());
            if place == drafts.len() {
                limits::READINGS.check(place + 1)?;
                let sensor_id =
                    (!sensor_id.is_empty()).then(|| storable_id(sensor_id.into())).transpose()?;
                let is_timed = base.time.is_some()
                    || record.get("t").is_some_and(|time| time.as_f64() != Some(0.0));
                drafts.push(Draft::of(sensor_id).at(time, is_timed));
            }
            add(&base, record, &mut drafts[place])?;
        }
        drafts.into_iter().try_for_each(|draft| findings.reading(with_position(draft), context))
    })
}

impl<'j> Base<'j> {
    fn update(&mut self, record: &'j Json<'j>) -> Result<(), Reject> {
        let malformed = |cause: std::fmt::Arguments<'_>| Err(RejectCode::Malformed.because(cause));
        if let Some((label, _)) = record.members().iter().find(|(label, _)| label.ends_with('_')) {
            return malformed(format_args!("`{label}` must be understood, and is not"));
        }
        let is_label =
            |name: &str| ["bn", "bt", "bu", "bv", "bs", "bver", "t", "u", "ut"].contains(&name);
        let has_value =
            ["v", "vs", "vb", "vd", "s", "n"].iter().any(|label| record.get(label).is_some());
        if !has_value && !record.members().iter().all(|(name, _)| is_label(name))
            || !matches!(record, Json::Object(_))
        {
            return malformed(format_args!("not SenML: a record has no `n`, value or base field"));
        }
        if number(record, "bver")?
            .and_then(|version| version.as_f64())
            .is_some_and(|version| version > VERSION)
        {
            return malformed(format_args!("`bver` is above {VERSION}"));
        }
        self.name = record.get("bn").and_then(Json::as_str).unwrap_or(self.name);
        self.unit = record.get("bu").and_then(Json::as_str).unwrap_or(self.unit);
        limits::ID_BYTES.check(self.name.len().max(self.unit.len()))?;
        for (base, label) in
            [(&mut self.time, "bt"), (&mut self.value, "bv"), (&mut self.sum, "bs")]
        {
            *base = number(record, label)?.or(base.take());
        }
        Ok(())
    }
}

fn number(record: &Json<'_>, label: &str) -> Result<Option<Value>, Reject> {
    let Some(value) = record.get(label) else { return Ok(None) };
    let number = fields::scalar(value).filter(|value| value.as_f64().is_some());
    number
        .map(Some)
        .ok_or_else(|| RejectCode::Malformed.because(format_args!("`{label}` is not a number")))
}

fn plus(base: &Option<Value>, value: Value) -> Value {
    match (base, &value) {
        (None, _) => value,
        (Some(Value::Long(a)), Value::Long(b)) if let Some(sum) = a.checked_add(*b) => {
            Value::Long(sum)
        }
        (Some(base), _) => {
            Value::Double(base.as_f64().unwrap_or(0.0) + value.as_f64().unwrap_or(0.0))
        }
    }
}

fn time(
    base: &Base<'_>,
    record: &Json<'_>,
    context: &Context<'_>,
) -> Result<Option<(Time, TimeSource)>, Reject> {
    let seconds =
        plus(&base.time, number(record, "t")?.unwrap_or(Value::Long(0))).as_f64().unwrap_or(0.0);
    let time = if seconds < ABSOLUTE_FROM {
        let offset = (seconds * 1e6).round() as i64;
        (Time(context.message.received_at.0.saturating_add(offset)), TimeSource::Receipt)
    } else {
        // Senders also put milliseconds here.
        (crate::time::fractional_epoch(seconds), TimeSource::Device)
    };
    Ok((seconds != 0.0 && context.is_possible(time.0)).then_some(time))
}

fn add(base: &Base<'_>, record: &Json<'_>, draft: &mut Draft) -> Result<(), Reject> {
    let unit = record.get("u").and_then(Json::as_str).unwrap_or(base.unit);
    // Where the base name is the whole name, only units tell its records apart.
    let name = [record.get("n").and_then(Json::as_str).unwrap_or_default(), unit, "value"];
    let name = name.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
    let value = match record.get("v").and_then(fields::scalar) {
        Some(value) if value.as_f64().is_none() => {
            return draft.flag(name.into(), format_compact!("unreadable: {value:?}"));
        }
        Some(value) => Some(plus(&base.value, value)),
        None => (record.get("vb").or(record.get("vs")).and_then(fields::scalar))
            .or_else(|| record.get("vd")?.as_str().map(Value::from)),
    };
    if let Some(sum) = number(record, "s")? {
        let name = if value.is_some() { format_compact!("{name}.sum") } else { name.into() };
        draft.add(&name, plus(&base.sum, sum))?;
    }
    if let Some(value) = value {
        draft.add(name, value)?;
        draft.units.extend((!unit.is_empty()).then(|| (Text::from(name), Text::from(unit))));
    }
    Ok(())
}

/// `lon` and `lat` are SenML units.
fn with_position(mut draft: Draft) -> Draft {
    let find = |unit: &str| {
        let name =
            draft.units.iter().find(|(_, other)| other == unit).map_or(unit, |(name, _)| name);
        let index = draft.position_of(name)?;
        Some((index, draft.metrics[index].1.as_f64()?))
    };
    if let Some(((lon_index, lon), (lat_index, lat))) = find("lon").zip(find("lat")) {
        let mut index = 0..;
        draft
            .metrics
            .retain(|_| index.next().is_some_and(|index| index != lon_index && index != lat_index));
        draft.position = Some(crate::position::fix(Point::wgs84(lon, lat)));
    }
    draft
}
