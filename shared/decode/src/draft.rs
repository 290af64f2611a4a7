//! What a format found of one reading.

use std::fmt::Debug;

use compact_str::format_compact;
use culvert_model::{Flags, Metrics, Point, Reading, Reject, RejectCode};
use culvert_model::{Text, Time, TimeSource, Value};

use crate::context::Context;
use crate::json::Json;
use crate::mapping::Path;
use crate::position::{self, Fix, Reported};
use crate::roles::{Role, role};
use crate::{Mapping, Projector, limits};

#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) sensor_id: Option<Text>,
    pub(crate) time: Option<(Time, TimeSource)>,
    pub(crate) metrics: Vec<(Text, Value)>,
    /// Of the metrics whose unit the payload gives apart from the value.
    pub(crate) units: Vec<(Text, Text)>,
    pub(crate) flags: Vec<(Text, Text)>,
    pub(crate) position: Option<Reported>,
}

impl Draft {
    pub(crate) fn of(sensor_id: Option<Text>) -> Draft {
        Draft { sensor_id, ..Draft::default() }
    }

    /// `is_given` says that the message had a time, even if it was of no use.
    pub(crate) fn at(mut self, time: Option<(Time, TimeSource)>, is_given: bool) -> Draft {
        self.flags.extend((is_given && time.is_none()).then(|| ("time".into(), "unusable".into())));
        Draft { time, ..self }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, name: &str, value: Value) -> Result<(), Reject> {
        storable(name, if let Value::Text(text) = &value { text } else { "" })?;
        if value.as_f64().is_some_and(|number| !number.is_finite()) {
            return self.flag(name.into(), "not_a_number".into());
        }
        self.metrics.push((name.into(), value));
        limits::METRICS.check(self.metrics.len())
    }

    pub(crate) fn flag(&mut self, name: Text, mut why: Text) -> Result<(), Reject> {
        why.truncate(why.floor_char_boundary(200));
        storable(&name, &why)?;
        self.flags.push((name, why));
        limits::METRICS.check(self.flags.len())
    }

    /// The metric of that name; failing that, in any letter case.
    pub(crate) fn position_of(&self, name: &str) -> Option<usize> {
        let names = || self.metrics.iter().map(|(name, _)| name);
        names()
            .position(|other| other == name)
            .or_else(|| names().position(|other| other.eq_ignore_ascii_case(name)))
    }

    pub(crate) fn unit_of(&self, name: &str) -> &str {
        self.units.iter().find(|(other, _)| other == name).map_or("", |(_, unit)| unit)
    }

    /// Whether the message gave it, even as a value that had to be flagged.
    pub(crate) fn has(&self, name: &str) -> bool {
        match name {
            "time" if self.time.is_some() => true,
            "position" if matches!(self.position, Some(Ok(_))) => true,
            "time" | "position" => false,
            _ => {
                self.position_of(name).is_some()
                    || self.flags.iter().any(|(other, _)| other == name)
            }
        }
    }

    /// `None` if it holds no measurement.
    pub(crate) fn settle(
        mut self,
        context: &Context<'_>,
        projector: &mut Projector,
    ) -> Result<Option<Reading>, Reject> {
        let mapping = context.mapping(&self.sensor_id);
        self.position = self.mapped_position(mapping, context).or(self.position);
        if self.metrics.is_empty() && self.flags.is_empty() && self.position.is_none() {
            return Ok(None);
        }
        mapping.apply(&mut self)?;
        let located = self.position.take().map(|fix| {
            let Fix { point, is_lon_lat } = fix?;
            let is_wgs84 = is_lon_lat && !projector.is_in_degrees(point.epsg);
            projector.locate(if is_wgs84 { Point::wgs84(point.x, point.y) } else { point })
        });
        let is_measurement = |(name, _): &(Text, Text)| name != "time";
        if self.metrics.is_empty()
            && !self.flags.iter().any(is_measurement)
            && !matches!(located, Some(Ok(_)))
        {
            return Ok(None);
        }
        match &located {
            Some(Err(why)) => self.flag("position".into(), why.into())?,
            Some(Ok(position)) if position.projected.is_none() => {
                self.flag("position".into(), "outside the area of gis.srid".into())?;
            }
            _ => {}
        }
        if let Some(path @ Path::Level(_)) = &mapping.sensor_id {
            self.sensor_id = context.mapped_id(path);
        }
        let (observed_at, time_source) =
            self.time.unwrap_or((context.message.received_at, TimeSource::Receipt));
        let (metrics, overruled) = Metrics::with_overruled(self.metrics);
        for (name, earlier) in overruled {
            self.flags.push((name.clone(), overrule(&name, &earlier, time_source)?));
        }
        Ok(Some(Reading {
            sensor_id: identify(self.sensor_id, context)?,
            observed_at,
            time_source,
            metrics,
            flags: Flags::from(self.flags),
            position: located.and_then(Result::ok),
            district: district(context)?,
            profile: mapping.profile.clone(),
        }))
    }

    fn mapped_position(&mut self, mapping: &Mapping, context: &Context<'_>) -> Option<Reported> {
        let mut take = |path: &Path| match path {
            Path::Level(name) => context.level(name).map(|text| Json::Text(text.to_owned().into())),
            Path::Field(name) => {
                match self.position_of(name).map(|index| self.metrics.remove(index).1) {
                    Some(Value::Text(text)) => Some(Json::Text(text.into_string().into())),
                    Some(number) => number.as_f64().map(Json::Double),
                    None => position::coordinate(path.find(context.root?)?).map(Json::Double),
                }
            }
        };
        let (x, y) = mapping.x.as_ref().zip(mapping.y.as_ref())?;
        let unreadable = || Err(format!("`{x}` and `{y}` are not two numbers"));
        match (take(x), take(y)) {
            (None, None) => None,
            (Some(x), Some(y)) => {
                Some(position::point(&x, &y, mapping.crs.map(Ok)).unwrap_or_else(unreadable))
            }
            _ => Some(unreadable()),
        }
    }
}

/// The flag for a value that a later one of the same time replaces, as between messages.
/// Fails where the two are not rivals, but a series without times or different things.
pub(crate) fn overrule(
    name: &str,
    earlier: &dyn Debug,
    time_source: TimeSource,
) -> Result<Text, Reject> {
    const IDENTITIES: [&str; 9] =
        ["id", "name", "n", "key", "type", "metric", "sensor", "channel", "measurementid"];
    let cause = if matches!(role(name), Some((Role::SensorId, _))) {
        "names several devices; say which is the sensor with `sensor_id`"
    } else if IDENTITIES.iter().any(|identity| identity.eq_ignore_ascii_case(name)) {
        "shows different things at one time, which would overwrite each other"
    } else if time_source == TimeSource::Receipt {
        "has several values and no times to tell them apart"
    } else {
        return Ok(format_compact!("overruled: {:.200}", format!("{earlier:?}")));
    };
    Err(RejectCode::Ambiguous.because(format_args!("`{name}` {cause}")))
}

/// The id that the payload gave, else the topic's, else the whole topic.
pub(crate) fn identify(sensor_id: Option<Text>, context: &Context<'_>) -> Result<Text, Reject> {
    let id =
        sensor_id.unwrap_or_else(|| context.sensor_id().unwrap_or(context.message.topic).into());
    if id.trim().is_empty() {
        return Err(RejectCode::Incomplete.because("the sensor id is empty"));
    }
    storable_id(id)
}

pub(crate) fn district(context: &Context<'_>) -> Result<Option<Text>, Reject> {
    context.route.district(context.message.topic).map(|name| storable_id(name.into())).transpose()
}

pub(crate) fn storable_id(id: Text) -> Result<Text, Reject> {
    limits::ID_BYTES.check(id.len())?;
    storable(&id, "").map(|()| id)
}

#[inline(always)]
fn storable(name: &str, text: &str) -> Result<(), Reject> {
    limits::NAME_BYTES.check(name.len())?;
    let has_nul = |text: &str| text.bytes().fold(false, |found, byte| found | (byte == 0));
    if !has_nul(name) && !has_nul(text) {
        return Ok(());
    }
    Err(RejectCode::Malformed
        .because(format_args!("{name:?} holds a NUL, which PostgreSQL cannot store")))
}
