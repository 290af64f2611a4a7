//! What a format found in a message, and how that becomes readings.

use std::fmt::Debug;

use compact_str::format_compact;
use culvert_model::{Flags, Metrics, Presence, Reading, Reject, RejectCode};
use culvert_model::{Text, Time, TimeSource, Value};

use crate::position::Reported;
use crate::time::{self, Clock};
use crate::{Decoded, Message, Projector, Route, limits};

pub(crate) struct Context<'a> {
    pub(crate) message: Message<'a>,
    pub(crate) route: &'a Route,
}

impl Context<'_> {
    /// The id in the topic.
    pub(crate) fn sensor_id(&self) -> Option<&str> {
        self.route.sensor_id(self.message.topic)
    }

    pub(crate) fn clock(&self) -> Clock<'_> {
        Clock { mapping: &self.route.mapping, received_at: self.message.received_at }
    }

    pub(crate) fn is_possible(&self, time: Time) -> bool {
        time::is_possible(time, self.message.received_at)
    }

    /// The id that the payload gave, else the topic's, else the whole topic.
    fn identify(&self, sensor_id: Option<Text>) -> Result<Text, Reject> {
        let id = sensor_id.unwrap_or_else(|| self.sensor_id().unwrap_or(self.message.topic).into());
        if id.trim().is_empty() {
            return Err(RejectCode::Incomplete.because("the sensor id is empty"));
        }
        storable_id(id)
    }

    fn district(&self) -> Result<Option<Text>, Reject> {
        self.route.district(self.message.topic).map(|name| storable_id(name.into())).transpose()
    }
}

fn storable_id(id: Text) -> Result<Text, Reject> {
    limits::ID_BYTES.check(id.len())?;
    without_nul(&id, &id).map(|()| id)
}

fn without_nul(field: &str, text: &str) -> Result<(), Reject> {
    if text.bytes().all(|byte| byte != 0) {
        return Ok(());
    }
    let cause = format_args!("{field:?} holds a NUL, which PostgreSQL cannot store");
    Err(RejectCode::Malformed.because(cause))
}

#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) sensor_id: Option<Text>,
    pub(crate) time: Option<(Time, TimeSource)>,
    pub(crate) metrics: Metrics,
    pub(crate) flags: Flags,
    pub(crate) position: Option<Reported>,
}

impl Draft {
    pub(crate) fn add(&mut self, name: Text, value: Value) -> Result<(), Reject> {
        limits::NAME_BYTES.check(name.len())?;
        without_nul(&name, &name)?;
        if let Value::Text(text) = &value {
            without_nul(&name, text)?;
        }
        if let Some(other) = self.metrics.insert(name.clone(), value)
            && self.metrics.get(&name) != Some(&other)
        {
            return Err(RejectCode::Ambiguous.because(format_args!("`{name}` has two values")));
        }
        limits::METRICS.check(self.metrics.len())
    }

    fn settle(
        mut self,
        context: &Context<'_>,
        projector: &mut Projector,
    ) -> Result<Reading, Reject> {
        let located = self.position.map(|point| projector.locate(point?));
        match &located {
            Some(Err(why)) => drop(self.flags.insert("position", why.into())),
            Some(Ok(position)) if position.projected.is_none() => {
                self.flags.insert("position", "outside the area of gis.srid".into());
            }
            _ => {}
        }
        let receipt = (context.message.received_at, TimeSource::Receipt);
        let (observed_at, time_source) = self.time.unwrap_or(receipt);
        Ok(Reading {
            sensor_id: context.identify(self.sensor_id)?,
            observed_at,
            time_source,
            metrics: self.metrics,
            flags: self.flags,
            position: located.and_then(Result::ok),
            district: context.district()?,
            profile: None,
        })
    }
}

#[derive(Default)]
pub(crate) struct Drafts {
    readings: Vec<Draft>,
    metrics: usize,
    presence: Vec<(Option<Text>, bool)>,
    ignored: Option<&'static str>,
}

impl Drafts {
    pub(crate) fn push(&mut self, draft: Draft) -> Result<(), Reject> {
        self.metrics += draft.metrics.len();
        limits::MESSAGE_METRICS.check(self.metrics)?;
        if self.readings.is_empty() {
            self.readings.reserve_exact(1);
        }
        self.readings.push(draft);
        limits::READINGS.check(self.readings.len())
    }

    pub(crate) fn presence(&mut self, sensor_id: Option<Text>, online: bool) {
        self.presence.push((sensor_id, online));
        self.ignore(if online { "presence: online" } else { "presence: offline" });
    }

    pub(crate) fn ignore(&mut self, why: &'static str) {
        self.ignored = Some(why);
    }

    pub(crate) fn settle(
        self,
        context: &Context<'_>,
        projector: &mut Projector,
    ) -> Result<Decoded, Reject> {
        let mut readings = Vec::with_capacity(self.readings.len());
        for draft in self.readings {
            let reading = draft.settle(context, projector)?;
            if !reading.metrics.is_empty() || reading.position.is_some() {
                readings.push(reading);
            }
        }
        let mut decoded = Decoded {
            readings: one_for_each_key(readings)?,
            presence: Vec::new(),
            ignored: self.ignored.unwrap_or("no measurement"),
        };
        if context.message.retained {
            // Every subscription replays it, so its arrival says nothing of when it was sent.
            decoded.readings.retain(|reading| reading.time_source != TimeSource::Receipt);
            decoded.ignored = "a retained message with no time of its own";
            return Ok(decoded);
        }
        for (sensor_id, online) in self.presence {
            let sensor_id = context.identify(sensor_id)?;
            let (observed_at, district) = (context.message.received_at, context.district()?);
            decoded.presence.push(Presence { sensor_id, observed_at, online, district });
        }
        Ok(decoded)
    }
}

/// Merges the parts of a message that share a sensor and time.
fn one_for_each_key(readings: Vec<Reading>) -> Result<Vec<Reading>, Reject> {
    if readings.len() < 2 {
        return Ok(readings);
    }
    let mut places = foldhash::HashMap::default();
    let mut merged: Vec<Reading> = Vec::with_capacity(readings.len());
    for reading in readings {
        let key = (reading.sensor_id.clone(), reading.observed_at);
        let place = *places.entry(key).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(first) => merge(first, reading)?,
            None => merged.push(reading),
        }
    }
    Ok(merged)
}

/// The later value wins, as between messages. Without times, the two are not rivals but a series.
fn merge(first: &mut Reading, later: Reading) -> Result<(), Reject> {
    let mut overrule = |name: &str, earlier: &dyn Debug| {
        if later.time_source == TimeSource::Receipt {
            let cause = format_args!("`{name}` has several values and no times to tell them apart");
            return Err(RejectCode::Ambiguous.because(cause));
        }
        first.flags.insert(name, format_compact!("overruled: {earlier:?}"));
        Ok(())
    };
    for (name, value) in later.metrics {
        if let Some(earlier) = first.metrics.insert(name.clone(), value.clone())
            && earlier != value
        {
            overrule(&name, &earlier)?;
        }
    }
    if let Some(position) = later.position
        && let Some(earlier) = first.position.replace(position)
        && earlier != position
    {
        overrule("position", &(earlier.lon, earlier.lat))?;
    }
    first.flags.extend(later.flags);
    limits::METRICS.check(first.metrics.len())
}
