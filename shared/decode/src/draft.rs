//! What a format found of one reading.

use culvert_model::{Flags, Metrics, Point, Reading, Reject, RejectCode};
use culvert_model::{Text, Time, TimeSource, Value};

use crate::context::Context;
use crate::json::Json;
use crate::mapping::Path;
use crate::position::{self, Reported};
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

    pub(crate) fn add(&mut self, name: Text, value: Value) -> Result<(), Reject> {
        storable(&name, if let Value::Text(text) = &value { text } else { "" })?;
        if value.as_f64().is_some_and(|number| !number.is_finite()) {
            return self.flag(name, "not_a_number".into());
        }
        self.metrics.push((name, value));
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
        mapping.apply(&mut self)?;
        let located = self.position.take().map(|point| projector.locate(point?));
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
        let two_values =
            |name| RejectCode::Ambiguous.because(format_args!("`{name}` has two values"));
        Ok(Some(Reading {
            sensor_id: identify(self.sensor_id, context)?,
            observed_at,
            time_source,
            metrics: Metrics::unambiguous(self.metrics).map_err(two_values)?,
            flags: Flags::from(self.flags),
            position: located.and_then(Result::ok),
            district: district(context)?,
            profile: mapping.profile.clone(),
        }))
    }

    fn mapped_position(
        &mut self,
        mapping: &Mapping,
        context: &Context<'_>,
    ) -> Option<Result<Point, String>> {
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

fn storable(name: &str, text: &str) -> Result<(), Reject> {
    limits::NAME_BYTES.check(name.len())?;
    if name.bytes().chain(text.bytes()).all(|byte| byte != 0) {
        return Ok(());
    }
    Err(RejectCode::Malformed
        .because(format_args!("{name:?} holds a NUL, which PostgreSQL cannot store")))
}
