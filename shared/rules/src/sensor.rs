//! All the rules, over all that one partition remembers.

use culvert_model::{AlertKind, Body, Episode, Event, Keyed, Reading, Register};
use culvert_model::{Source, Text, Time, Whereabouts, avro_record};
use serde::{Deserialize, Serialize};

use crate::Rules;
use crate::battery::Battery;
use crate::geofence::{Fence, Geofence};
use crate::known::Known;
use crate::settings::Scope;
use crate::signal::Signal;
use crate::silence::{Clocks, Report, Voice};
use crate::span::Outlet;
use crate::track::{Limits, Sample, Track};

/// No sensor has an empty id, so the partition keeps its own clocks under it.
pub(crate) const CLOCKS: &str = "";

/// What the rules remember of one sensor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sensor {
    pub(crate) district: Option<Text>,
    pub(crate) voice: Voice,
    pub(crate) track: Track,
    battery: Battery,
    signal: Option<Box<Signal>>,
    geofence: Option<Box<Geofence>>,
    pub(crate) clocks: Option<Box<Clocks>>,
}

avro_record!(Sensor, "../schemas/sensor.v1.avsc");

/// Judges events, and collects what follows from them.
pub struct Watch<'a> {
    pub rules: &'a Rules,
    pub register: &'a Register,
    pub episodes: &'a mut Vec<Episode>,
    pub reports: &'a mut Vec<Report>,
}

impl Watch<'_> {
    /// `partition` is this one's number, and how many there are. Repairs are passed over, so that
    /// they page nobody.
    pub fn see(&mut self, event: &Event, sensors: &mut Keyed<Sensor>, partition: (i32, i32)) {
        match &event.body {
            Body::Reading(reading) if !reading.sensor_id.is_empty() => {
                self.see_reading(reading, &event.source, sensors)
            }
            Body::Presence(presence) if !presence.sensor_id.is_empty() => {
                let place = self.register.whereabouts(&presence.sensor_id, presence.observed_at);
                let Some(scope) = scope(place, None, presence.district.as_deref()) else { return };
                let sensor = sensors.change(&presence.sensor_id);
                sensor.note_district(scope.district);
                sensor.voice.note_presence(
                    presence.online,
                    &event.source,
                    &self.rules.thresholds(&scope),
                );
            }
            Body::Tick(tick) => self.see_tick(*tick, &event.source, sensors, partition),
            _ => {}
        }
    }

    fn see_reading(&mut self, reading: &Reading, source: &Source, sensors: &mut Keyed<Sensor>) {
        let Reading { sensor_id, observed_at: at, .. } = reading;
        let place = self.register.whereabouts(sensor_id, *at);
        let Some(scope) = scope(place, reading.profile.as_deref(), reading.district.as_deref())
        else {
            return;
        };
        let (asset, installation) = if let Whereabouts::In(asset, installation) = place {
            (Some(asset), installation)
        } else {
            (None, None)
        };
        let (thresholds, known) = (self.rules.thresholds(&scope), Known::of(&reading.metrics));
        let (sensor, resets) = (sensors.change(sensor_id), self.resets(sensor_id));
        if sensor.voice.note_reading(*at, source, known.gateway_id, &thresholds) {
            sensor.note_district(scope.district);
        }
        let district = sensor.district.as_ref();
        let outlet = &mut Outlet {
            sensor_id,
            district,
            received_at: source.received_at,
            episodes: self.episodes,
        };

        let sample = known.sample(reading, installation);
        if sample != (Sample { at: *at, ..Sample::default() }) {
            let depth_mm =
                installation.and_then(|it| it.depth_mm).or(asset.and_then(|it| it.depth_mm));
            let evidence = |kind| known.evidence(kind, sample);
            sensor.track.record(
                sample,
                Limits::new(&thresholds, depth_mm),
                &resets,
                &evidence,
                outlet,
            );
        }
        sensor.battery.judge(*at, &known.charge, &thresholds, outlet);
        if let Some(rssi_dbm) = known.rssi_dbm {
            sensor.signal.get_or_insert_default().judge(*at, rssi_dbm, &thresholds, outlet);
        }
        if let Some(position) = reading.position {
            let fence = Fence {
                asset: asset.map(|it| (it.lon, it.lat)),
                radius_m: thresholds.geofence_m,
                area: &self.rules.area,
            };
            sensor.geofence.get_or_insert_default().judge(*at, position, &fence, outlet);
        }
    }

    fn resets(&self, sensor_id: &str) -> Vec<Time> {
        let installations =
            self.register.device(sensor_id).map_or(&[][..], |device| &device.installations);
        // A recalibration goes on with the same stay.
        let stays = installations
            .chunk_by(|a, b| a.asset_id == b.asset_id && a.removed_at == b.installed_at);
        let rezeroed = installations.iter().flat_map(|it| it.rezeroed_at.iter().copied());
        let mut resets: Vec<_> =
            stays.filter_map(|stay| stay[0].installed_at).chain(rezeroed).collect();
        resets.sort_unstable();
        resets
    }
}

/// `None` for a retired sensor. The asset's district comes before the topic's.
fn scope<'a>(
    place: Whereabouts<'a>,
    profile: Option<&'a str>,
    district: Option<&'a str>,
) -> Option<Scope<'a>> {
    match place {
        Whereabouts::Retired => None,
        Whereabouts::Unassigned => Some(Scope { profile, district, ..Scope::default() }),
        Whereabouts::In(asset, installation) => Some(Scope {
            profile,
            district: asset.district.as_deref().or(district),
            asset_id: Some(&asset.asset_id),
            installation: installation.map(|it| &it.thresholds),
        }),
    }
}

impl Sensor {
    fn note_district(&mut self, district: Option<&str>) {
        if district.is_some() && self.district.as_deref() != district {
            self.district = district.map(Text::from);
        }
    }

    pub(crate) fn is_raised(&self) -> bool {
        let latches =
            self.signal.iter().map(|it| &it.weak).chain(self.geofence.iter().map(|it| &it.away));
        self.track.is_raised()
            || self.battery.is_raised()
            || latches.into_iter().any(|latch| latch.is_raised())
    }

    pub(crate) fn clear_all(&mut self, outlet: &mut Outlet<'_>) {
        let at = outlet.received_at;
        self.track.clear_all(at, outlet);
        self.battery.clear_all(at, outlet);
        self.signal.iter_mut().for_each(|it| it.weak.clear(AlertKind::WeakSignal, at, outlet));
        self.geofence.iter_mut().for_each(|it| it.away.clear(AlertKind::Geofence, at, outlet));
    }
}
