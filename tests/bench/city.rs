//! A large city's database: 100,000 assets and 10 million readings.

use std::time::{Duration, Instant};

use culvert_model::Time;
use culvert_simulator::Fleet;

use crate::median;
use crate::support::{Process, Site};

const ASSETS: usize = 100_000;

/// A month of quarter-hours from 1,000 covers, and a day of 20 minutes from the others.
const HISTORY: &str = "
    SELECT culvert.ensure_partition(month) FROM unnest('{2026-01-15, 2026-02-15, 2026-03-15}'::timestamptz[]) month;
    INSERT INTO culvert.observations (sensor_id, observed_at, received_at, time_source, metrics)
    SELECT asset_id, at, at, 'device', jsonb_build_object('water_mm', (random() * 900)::int, 'tilt_deg', 0.5, 'cover_open', false, 'temp_c', 9.5, 'battery_v', 3.61)
    FROM culvert.assets, generate_series(0, CASE WHEN key <= 1000 THEN 2879 ELSE 71 END) step,
        LATERAL (SELECT timestamptz '2026-03-02Z' - step * CASE WHEN key <= 1000 THEN interval '15 min' ELSE interval '20 min' END) t (at)
    ORDER BY at;
    INSERT INTO culvert.latest (sensor_id, device_id, first_seen_at, observed_at, received_at, metrics)
    SELECT sensor_id, sensor_id, observed_at, observed_at, received_at, metrics FROM culvert.observations WHERE observed_at = '2026-03-02Z'";

const INGEST_MINUTES: u32 = 200;

pub(crate) fn run() {
    let (empty, full) = (Site::new(), Site::new());
    let list = full.command(&format!("simulate --covers {ASSETS} --assets"));
    std::fs::write(full.path("assets.csv"), list).unwrap();
    full.command("migrate");
    let started_at = Instant::now();
    full.command("assets import assets.csv --crs EPSG:4326");
    println!("import {ASSETS} assets {:>27.1} s", started_at.elapsed().as_secs_f64());

    full.sql(HISTORY);
    full.sql("VACUUM ANALYZE");
    full.sql("CHECKPOINT");
    println!("with {} readings:", full.sql("SELECT count(*) FROM culvert.observations"));
    let window = |round: usize| {
        let corner = format!("(SELECT geom FROM culvert.assets WHERE key = {})", 1 + 4_999 * round);
        let centre = full.sql(&format!("SELECT ST_AsEWKT({corner})"));
        format!(
            "SELECT * FROM gis.asset_status WHERE geom && ST_Expand('{centre}'::geometry, 0.009, 0.005)"
        )
    };
    let month = |layer: &'static str, time: &'static str| {
        move |round: usize| {
            format!(
                "SELECT * FROM {layer} = '{}' AND {time} BETWEEN '2026-01-31Z' AND '2026-03-02Z'",
                Fleet::id(37 * round)
            )
        }
    };
    time_query(&full, "a map window", &window);
    time_query(
        &full,
        "a sensor's month",
        &month("culvert.observations WHERE sensor_id", "observed_at"),
    );
    time_query(
        &full,
        "the same from gis.observations",
        &month("gis.observations WHERE sensor_id", "observed_at"),
    );

    let sinks = [&empty, &full].map(|site| (site, site.run("mqtt-ingress normaliser")));
    let fleet = Fleet::new(1_000, 1);
    let rounds: Vec<_> = (0..4)
        .map(|round| sinks.each_ref().map(|(site, _)| catch_up(site, &fleet, round)))
        .collect();
    let rate = |index: usize| median(rounds[1..].iter().map(|rates| rates[index]));
    println!(
        "the sink catching up: {:.0} readings/s, and {:.0} on an empty database ({:.0}%)",
        rate(1),
        rate(0),
        100.0 * rate(1) / rate(0)
    );
}

/// Each round asks about other rows, on one connection, and fetches them all.
fn time_query(site: &Site, name: &str, query: &dyn Fn(usize) -> String) {
    let client = site.hold("SELECT 1");
    let rounds: Vec<_> = (0..15)
        .map(|round| {
            let (sql, started_at) = (query(round), Instant::now());
            let rows = site.runtime.block_on(client.simple_query(&sql)).unwrap().len() - 2;
            (started_at.elapsed().as_secs_f64() * 1e3, rows as f64)
        })
        .collect();
    println!(
        "  {name:<32}{:>6.0} rows {:>7.1} ms",
        median(rounds.iter().map(|it| it.1)),
        median(rounds.iter().map(|it| it.0))
    );
}

fn catch_up(site: &Site, fleet: &Fleet, round: u32) -> f64 {
    let time = |minute| Time(1_772_409_660_000_000) + Duration::from_secs(60) * minute;
    let minutes = round * INGEST_MINUTES..(round + 1) * INGEST_MINUTES;
    let samples = minutes
        .flat_map(|minute| (0..fleet.covers()).map(move |cover| fleet.sample(cover, time(minute))));
    site.publish(samples.map(|sample| (sample.topic, sample.payload)));
    let count = INGEST_MINUTES as usize * fleet.covers();
    crate::support::eventually("the backlog", || {
        site.record_count("readings") == count * (round as usize + 1)
    });

    let sink = site.start("postgis-sink");
    let reach = |sink: &Process, name: &str, at_least: usize| {
        while sink.metric(name) < at_least as f64 {
            std::thread::sleep(Duration::from_millis(5));
        }
        Instant::now()
    };
    let started_at = reach(&sink, "culvert_records_received_total", 1);
    let took = reach(&sink, "culvert_records_written_total", count) - started_at;
    sink.terminate();
    count as f64 / took.as_secs_f64()
}
