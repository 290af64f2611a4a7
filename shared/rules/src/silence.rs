//! Which of a partition's sensors have gone quiet.
//!
//! Silence needs a clock, and the wall's would blame sensors for our own outage or lag. Ingress
//! ticks while it is connected, in order with its messages, and only time between ticks counts.

use std::collections::BTreeMap;
use std::time::Duration;

use compact_str::format_compact;
use culvert_model::{Keyed, Named, Source, Text, Tick, Time, Whereabouts, avro_record};
use serde::{Deserialize, Serialize};

use crate::sensor::CLOCKS;
use crate::span::Outlet;
use crate::{Sensor, Thresholds, Watch};

/// Until a sensor's interval is known.
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(60);

/// A sensor with no open episode is forgotten after this, so ids that come and go leave nothing.
const FORGET_AFTER: Duration = Duration::from_hours(100 * 24);

const OUTAGES_KEPT: usize = 16;
const CHANGES_PER_REPORT: usize = 1_000;

/// A record of the silences topic: what one partition has to say at a tick of one ingress.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub partition: i32,
    pub partitions: i32,
    pub ingress: Text,
    pub at: Time,
    /// Sensors by group, when that has changed.
    pub sizes: Option<Named<i64>>,
    pub quiet: Vec<Quiet>,
    pub heard: Vec<Heard>,
    /// More changes of this tick follow.
    pub is_partial: bool,
}

avro_record!(Report, "../schemas/report.v1.avsc");

/// Sent an interval before the sensor is due, so that its neighbours are known by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quiet {
    pub sensor_id: Text,
    pub district: Option<Text>,
    /// Its district, or else its ingress, and then its gateway.
    pub groups: Vec<Text>,
    pub heard_at: Time,
    pub due_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    pub sensor_id: Text,
    pub at: Time,
}

/// When a sensor was last heard, and how often it usually is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Voice {
    ingress: Text,
    gateway_id: Option<Text>,
    heard_at: Time,
    newest: Option<Time>,
    /// Seconds. A gap is believed once it has been seen twice, and both fade.
    longest_gap: f64,
    interval: f64,
    /// Seconds of silence after which it is reported, and after which it is due.
    quiet_after: f64,
    due_after: f64,
    is_reported: bool,
    back_at: Option<Time>,
}

impl Voice {
    /// Returns whether it is the newest reading.
    pub(crate) fn note_reading(
        &mut self,
        at: Time,
        source: &Source,
        gateway_id: Option<&Text>,
        thresholds: &Thresholds,
    ) -> bool {
        const FADE: f64 = 0.98;
        let is_newest = self.newest < Some(at);
        if is_newest {
            let gap = self
                .newest
                .replace(at)
                .map_or(0.0, |last| (at.0.saturating_sub(last.0)) as f64 / 1e6);
            self.interval = gap.min(self.longest_gap).max(self.interval * FADE);
            self.longest_gap = gap.max(self.longest_gap * FADE);
            if gateway_id.is_some() && gateway_id != self.gateway_id.as_ref() {
                self.gateway_id = gateway_id.cloned();
            }
        }
        if self.hear(source) {
            self.expect_regular(thresholds);
        }
        is_newest
    }

    pub(crate) fn note_presence(
        &mut self,
        is_online: bool,
        source: &Source,
        thresholds: &Thresholds,
    ) {
        if is_online {
            // A status message does not say which profile the sensor has.
            if self.hear(source) && self.quiet_after == 0.0 {
                self.expect_regular(thresholds);
            }
        } else if self.heard_at < source.received_at && !self.is_reported {
            (self.ingress, self.heard_at) = (source.ingress.clone(), source.received_at);
            (self.quiet_after, self.due_after) = (0.0, thresholds.will_hold_s);
        }
    }

    /// Returns false for a message that is being read again.
    fn hear(&mut self, source: &Source) -> bool {
        if source.received_at <= self.heard_at {
            return false;
        }
        // The judge may know of a sensor that this partition had forgotten.
        if self.is_reported || self.ingress.is_empty() {
            self.back_at = self.back_at.or(Some(source.received_at));
        }
        if self.ingress != source.ingress {
            self.ingress = source.ingress.clone();
        }
        (self.heard_at, self.is_reported) = (source.received_at, false);
        true
    }

    fn expect_regular(&mut self, thresholds: &Thresholds) {
        let interval = match (thresholds.interval_s, self.interval) {
            (0.0, 0.0) => LONGEST_INTERVAL.as_secs_f64(),
            (0.0, learnt) => {
                learnt.clamp(SHORTEST_INTERVAL.as_secs_f64(), 30.0 * LONGEST_INTERVAL.as_secs_f64())
            }
            (given, _) => given,
        };
        self.quiet_after = 2.0 * interval + thresholds.silence_grace_s / 2.0;
        self.due_after = 3.0 * interval + thresholds.silence_grace_s;
    }
}

/// A partition's clock for each ingress.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Clocks {
    by_ingress: BTreeMap<Text, Clock>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Clock {
    /// The last tick of each raw partition. The earliest is the time.
    ticks: Vec<Time>,
    now: Time,
    outages: Vec<Outage>,
    sizes: Named<i64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Outage {
    from: Time,
    until: Time,
}

impl Clock {
    /// Returns whether the time has moved.
    fn tick(&mut self, tick: Tick, at: Time, interval: Duration) -> bool {
        self.ticks.resize(tick.raw_partitions.clamp(1, 65_535) as usize, Time(0));
        let Some(last) =
            usize::try_from(tick.raw_partition).ok().and_then(|index| self.ticks.get_mut(index))
        else {
            return false;
        };
        *last = at.max(*last);
        let now = self.ticks.iter().copied().min().unwrap_or_default();
        if now <= self.now {
            return false;
        }
        let from = std::mem::replace(&mut self.now, now);
        if now.since(from) > 3 * interval {
            if self.outages.len() == OUTAGES_KEPT {
                self.outages[1].from = self.outages[0].from;
                self.outages.remove(0);
            }
            self.outages.push(Outage { from, until: now });
        }
        true
    }

    /// Seconds since then, less those in which nothing could have been heard.
    fn listened_since(&self, then: Time) -> f64 {
        let deaf: Duration = self
            .outages
            .iter()
            .rev()
            .take_while(|it| it.until > then)
            .map(|it| it.until.since(it.from.max(then)))
            .sum();
        self.now.since(then).saturating_sub(deaf).as_secs_f64()
    }
}

impl Watch<'_> {
    pub(crate) fn see_tick(
        &mut self,
        tick: Tick,
        source: &Source,
        sensors: &mut Keyed<Sensor>,
        (partition, partitions): (i32, i32),
    ) {
        let clocks = &mut sensors.change(CLOCKS).clocks.get_or_insert_default().by_ingress;
        let clock = clocks.entry(source.ingress.clone()).or_default();
        if !clock.tick(tick, source.received_at, self.rules.tick.0) {
            return;
        }
        let mut clock = clock.clone();
        let (mut quiet, mut heard, mut sizes) = (Vec::new(), Vec::new(), BTreeMap::<_, i64>::new());
        let mut needs_attention = Vec::new();
        for (sensor_id, sensor) in
            sensors.iter().filter(|(_, sensor)| sensor.voice.ingress == source.ingress)
        {
            let Voice { heard_at, is_reported, back_at, quiet_after, .. } = sensor.voice;
            *sizes
                .entry((sensor.district.as_ref(), sensor.voice.gateway_id.as_ref()))
                .or_default() += 1;
            let is_retired =
                matches!(self.register.whereabouts(sensor_id, clock.now), Whereabouts::Retired);
            let is_gone =
                is_retired || (clock.now > heard_at + FORGET_AFTER && !sensor.is_raised());
            let is_quiet = !is_reported
                && heard_at <= clock.now
                && clock.listened_since(heard_at) >= quiet_after;
            if is_gone || is_quiet || back_at.is_some() || sensor.track.has_overdue(clock.now) {
                needs_attention.push((sensor_id.clone(), is_retired, is_gone, is_quiet));
            }
        }
        let mut by_group = BTreeMap::<_, i64>::new();
        for ((district, gateway_id), count) in sizes {
            groups(district, gateway_id, &source.ingress)
                .for_each(|group| *by_group.entry(group).or_default() += count);
        }

        // In one order, so that reading the input again gives the same records.
        needs_attention.sort_unstable();
        for (sensor_id, is_retired, is_gone, is_quiet) in needs_attention {
            let sensor = sensors.change(&sensor_id);
            let district = sensor.district.clone();
            let outlet = &mut Outlet {
                sensor_id: &sensor_id,
                district: district.as_ref(),
                received_at: clock.now,
                episodes: self.episodes,
            };
            let back_at = sensor.voice.back_at.take().or(is_retired.then_some(clock.now));
            heard.extend(back_at.map(|at| Heard { sensor_id: sensor_id.clone(), at }));
            if is_gone {
                sensor.clear_all(outlet);
                sensors.remove(&sensor_id);
                continue;
            }
            sensor.track.release(outlet);
            if is_quiet {
                let voice = &mut sensor.voice;
                let left = (voice.due_after - clock.listened_since(voice.heard_at)).max(0.0);
                let groups =
                    groups(district.as_ref(), voice.gateway_id.as_ref(), &source.ingress).collect();
                quiet.push(Quiet {
                    sensor_id,
                    district,
                    groups,
                    heard_at: voice.heard_at,
                    due_at: clock.now + Duration::from_secs_f64(left),
                });
                voice.is_reported = true;
            }
        }

        let sizes = Named::from_iter(by_group);
        let head = Report {
            partition,
            partitions,
            ingress: source.ingress.clone(),
            at: clock.now,
            is_partial: true,
            ..Report::default()
        };
        self.reports.extend(
            heard
                .chunks(CHANGES_PER_REPORT)
                .map(|heard| Report { heard: heard.to_vec(), ..head.clone() }),
        );
        self.reports.extend(
            quiet
                .chunks(CHANGES_PER_REPORT)
                .map(|quiet| Report { quiet: quiet.to_vec(), ..head.clone() }),
        );
        self.reports.push(Report {
            sizes: (sizes != clock.sizes).then(|| sizes.clone()),
            is_partial: false,
            ..head
        });
        clock.sizes = sizes;
        sensors
            .change(CLOCKS)
            .clocks
            .get_or_insert_default()
            .by_ingress
            .insert(source.ingress.clone(), clock);
    }
}

fn groups(
    district: Option<&Text>,
    gateway_id: Option<&Text>,
    ingress: &str,
) -> impl Iterator<Item = Text> + use<> {
    let own = district.map_or_else(
        || format_compact!("source {ingress}"),
        |name| format_compact!("district {name}"),
    );
    [own].into_iter().chain(gateway_id.map(|id| format_compact!("gateway {id}")))
}
