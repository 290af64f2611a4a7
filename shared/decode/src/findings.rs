//! Gathers what a format finds in one message.

use std::collections::BTreeMap;

use culvert_model::{Metrics, Presence, Reading, Reject, Text, TimeSource};
use smallvec::SmallVec;

use crate::context::Context;
use crate::draft::{self, Draft};
use crate::{Decoded, Projector, limits};

pub(crate) struct Findings<'a> {
    projector: &'a mut Projector,
    decoded: Decoded,
    metrics: usize,
    coordinate_systems: SmallVec<[i32; 4]>,
}

impl Findings<'_> {
    pub(crate) fn new(projector: &mut Projector) -> Findings<'_> {
        Findings {
            projector,
            decoded: Decoded { ignored: "no measurement", ..Decoded::default() },
            metrics: 0,
            coordinate_systems: SmallVec::new(),
        }
    }

    pub(crate) fn reading(&mut self, draft: Draft, context: &Context<'_>) -> Result<(), Reject> {
        if let Some(Ok(fix)) = &draft.position
            && !self.coordinate_systems.contains(&fix.point.epsg)
        {
            // PROJ takes many milliseconds to load each.
            self.coordinate_systems.push(fix.point.epsg);
            limits::COORDINATE_SYSTEMS.check(self.coordinate_systems.len())?;
        }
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

    pub(crate) fn finish(mut self) -> Result<Decoded, Reject> {
        if self.decoded.readings.len() > 1 {
            self.decoded.readings = one_for_each_key(self.decoded.readings)?;
        }
        Ok(self.decoded)
    }
}

/// Merges the parts of a message that share a sensor and time.
fn one_for_each_key(readings: Vec<Reading>) -> Result<Vec<Reading>, Reject> {
    let mut places =
        foldhash::HashMap::with_capacity_and_hasher(readings.len(), Default::default());
    let (mut firsts, mut repeats) =
        (Vec::with_capacity(readings.len()), BTreeMap::<_, Vec<_>>::new());
    for reading in readings {
        match *places
            .entry((reading.sensor_id.clone(), reading.observed_at))
            .or_insert(firsts.len())
        {
            place if place == firsts.len() => firsts.push(reading),
            place => repeats.entry(place).or_default().push(reading),
        }
    }
    repeats.into_iter().try_for_each(|(place, later)| merge(&mut firsts[place], later))?;
    Ok(firsts)
}

fn merge(first: &mut Reading, later: Vec<Reading>) -> Result<(), Reject> {
    let mut metrics = Vec::from_iter(std::mem::take(&mut first.metrics));
    let mut flags = Vec::from_iter(std::mem::take(&mut first.flags));
    for reading in later {
        metrics.extend(reading.metrics);
        flags.extend(reading.flags);
        if let Some(position) = reading.position
            && let Some(earlier) =
                first.position.replace(position).filter(|earlier| *earlier != position)
        {
            let flag = draft::overrule("position", &(earlier.lon, earlier.lat), first.time_source)?;
            flags.push(("position".into(), flag));
        }
    }
    let (metrics, overruled) = Metrics::with_overruled(metrics);
    for (name, earlier) in overruled {
        flags.push((name.clone(), draft::overrule(&name, &earlier, first.time_source)?));
    }
    (first.metrics, first.flags) = (metrics, flags.into());
    limits::METRICS.check(first.metrics.len().max(first.flags.len()))
}
