#![allow(clippy::unwrap_used)]

mod battery;
mod cover;
mod others;
mod properties;
mod silence;
mod water;

use std::collections::BTreeMap;

use culvert_model::*;
use culvert_rules::districts::{Case, Judge};
use culvert_rules::{Rules, Sensor, Watch};

/// Tests count seconds from here.
const EPOCH: i64 = 1_773_100_800;
const PARTITIONS: usize = 3;

fn at(second: i64) -> Time {
    Time((EPOCH + second) * 1_000_000)
}

fn second(time: Time) -> i64 {
    time.0 / 1_000_000 - EPOCH
}

fn reading(sensor_id: &str, second: i64, metrics: &[(&str, f64)]) -> Reading {
    let metrics = metrics.iter().map(|(name, value)| (*name, Value::Double(*value))).collect();
    Reading { sensor_id: sensor_id.into(), observed_at: at(second), metrics, ..Reading::default() }
}

/// Both stages of the alert service, and the table that the sink would keep.
#[derive(Default)]
struct City {
    rules: Rules,
    register: Register,
    partitions: [Keyed<Sensor>; PARTITIONS],
    cases: Keyed<Case>,
    episodes: BTreeMap<String, Episode>,
    published: usize,
    /// The second at which messages are received.
    now: i64,
    stamps: i64,
}

impl City {
    fn with(settings: &str) -> City {
        City { rules: toml::from_str(settings).unwrap(), ..City::default() }
    }

    fn register(&mut self, entry: Entry) {
        self.register.apply(Registration { revision: self.register.revision() + 1, entry });
    }

    /// An asset at 10° E, 53° N with the sensor of the same id installed so.
    fn install(&mut self, id: &str, depth_mm: Option<f64>, installation: Installation) {
        let (name, district, retired_at, attributes) = Default::default();
        let surveyed = Point::wgs84(10.0, 53.0);
        self.register(Entry::Asset(Asset {
            asset_id: id.into(),
            name,
            district,
            surveyed,
            lon: 10.0,
            lat: 53.0,
            depth_mm,
            retired_at,
            attributes,
        }));
        let installations = vec![Installation { asset_id: id.into(), ..installation }];
        self.register(Entry::Device(Device { device_id: id.into(), installations }));
    }

    fn event(&mut self, body: Body) -> Event {
        self.stamps += 1;
        Event {
            source: Source {
                ingress: "in".into(),
                received_at: Time(at(self.now).0 + self.stamps % 1_000_000),
            },
            body,
        }
    }

    fn feed(&mut self, event: &Event) {
        let own = event
            .body
            .sensor_id()
            .map(|id| id.bytes().map(usize::from).sum::<usize>() % PARTITIONS);
        let (episodes, reports) = (&mut Vec::new(), &mut Vec::new());
        for partition in (0..PARTITIONS).filter(|partition| own.is_none_or(|own| own == *partition))
        {
            let mut watch =
                Watch { rules: &self.rules, register: &self.register, episodes, reports };
            watch.see(
                event,
                &mut self.partitions[partition],
                (partition as i32, PARTITIONS as i32),
            );
        }
        reports.drain(..).for_each(|report| Judge { cases: &mut self.cases, episodes }.see(report));
        self.store(episodes);
    }

    fn store(&mut self, episodes: &mut Vec<Episode>) {
        self.published += episodes.len();
        for episode in episodes.drain(..) {
            let expected = self.episodes.get(&episode.id).map_or(1, |before| before.revision + 1);
            assert_eq!(episode.revision, expected, "{episode:?}");
            self.episodes.insert(episode.id.clone(), episode);
        }
    }

    fn see(&mut self, reading: Reading) {
        let event = self.event(Body::Reading(reading));
        self.feed(&event);
    }

    /// Sensor `A` reports one metric.
    fn report(&mut self, name: &str, values: impl IntoIterator<Item = (i64, f64)>) {
        for (second, value) in values {
            self.now = self.now.max(second);
            self.see(reading("A", second, &[(name, value)]));
        }
    }

    fn tick(&mut self, second: i64) {
        self.now = second;
        let event = self.event(Body::Tick(Tick { raw_partition: 0, raw_partitions: 1 }));
        self.feed(&event);
    }

    fn of_kind(&self, kind: &str) -> Vec<&Episode> {
        let mut episodes: Vec<_> =
            self.episodes.values().filter(|it| it.kind == kind && !it.withdrawn).collect();
        episodes.sort_by_key(|it| (it.raised_at, &it.sensor_id));
        episodes
    }

    fn intervals(&self, kind: &str) -> Vec<(i64, Option<i64>)> {
        self.of_kind(kind)
            .iter()
            .map(|it| (second(it.raised_at), it.cleared_at.map(second)))
            .collect()
    }

    /// Keeps only what a checkpoint would.
    fn restart(&mut self) {
        self.partitions.iter_mut().for_each(through_avro);
        through_avro(&mut self.cases);
    }

    fn state_bytes(&self) -> usize {
        self.partitions.iter().flat_map(Keyed::iter).map(|(_, sensor)| encoded(sensor).len()).sum()
    }
}

fn encoded(record: &impl avro::Record) -> Vec<u8> {
    let mut bytes = Vec::new();
    avro::encode(record, None, &mut bytes);
    bytes
}

fn through_avro<T: avro::Record>(state: &mut Keyed<T>) {
    for (key, value) in std::mem::take(state).iter() {
        state.restore(key, Some(avro::decode(&encoded(value), None).unwrap()));
    }
}

/// A value a minute, from minute `from`.
fn minutely(from: i64, values: impl IntoIterator<Item = f64>) -> Vec<(i64, f64)> {
    (from..).map(|minute| 60 * minute).zip(values).collect()
}
