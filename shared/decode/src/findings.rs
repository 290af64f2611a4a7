//! Gathers what a format finds in one message.

use std::fmt::Debug;

use compact_str::format_compact;
use culvert_model::{Presence, Reading, Reject, RejectCode, Text, TimeSource};

use crate::context::Context;
use crate::draft::{self, Draft};
use crate::roles::{Role, role};
use crate::{Decoded, Projector, limits};

pub(crate) struct Findings<'a> {
    projector: &'a mut Projector,
    decoded: Decoded,
    metrics: usize,
}

impl Findings<'_> {
    pub(crate) fn new(projector: &mut Projector) -> Findings<'_> {
        Findings {
            projector,
            decoded: Decoded { ignored: "no measurement", ..Decoded::default() },
            metrics: 0,
        }
    }

    pub(crate) fn reading(&mut self, draft: Draft, context: &Context<'_>) -> Result<(), Reject> {
        let Some(reading) = draft.settle(context, self.projector)? else { return Ok(()) };
        // Every subscription replays it, so its arrival says nothing of when it was sent.
        if context.message.retained && reading.time_source == TimeSource::Receipt {
            return self.ignore("a retained message with no time of its own");
        }
        self.metrics += reading.metrics.len() + reading.flags.len();
        limits::MESSAGE_METRICS.check(self.metrics)?;
        if self.decoded.readings.is_empty() {
            self.decoded.readings.reserve_exact(1);
        }
        self.decoded.readings.push(reading);
        limits::READINGS.check(self.decoded.readings.len())
    }

    pub(crate) fn presence(
        &mut self,
        sensor_id: Option<Text>,
        online: bool,
        context: &Context<'_>,
    ) -> Result<(), Reject> {
        if context.message.retained {
            return self.ignore("a retained message is no sign of life");
        }
        let mapped =
            context.mapping(&sensor_id).sensor_id.as_ref().and_then(|path| context.mapped_id(path));
        self.decoded.presence.push(Presence {
            sensor_id: draft::identify(mapped.or(sensor_id), context)?,
            observed_at: context.message.received_at,
            online,
            district: draft::district(context)?,
        });
        self.ignore(if online { "presence: online" } else { "presence: offline" })
    }

    pub(crate) fn ignore(&mut self, why: &'static str) -> Result<(), Reject> {
        self.decoded.ignored = why;
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Decoded, Reject> {
        Ok(Decoded { readings: one_for_each_key(self.decoded.readings)?, ..self.decoded })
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
        if let Some((Role::SensorId, _)) = role(name) {
            let cause = format_args!(
                "`{name}` names several devices; say which is the sensor with `sensor_id`"
            );
            return Err(RejectCode::Ambiguous.because(cause));
        }
        if later.time_source == TimeSource::Receipt {
            let cause = format_args!("`{name}` has several values and no times to tell them apart");
            return Err(RejectCode::Ambiguous.because(cause));
        }
        first.flags.insert(name, format_compact!("overruled: {:.200}", format!("{earlier:?}")));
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
