use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::ensure;
use culvert_model::Time;
use culvert_runtime::{Config, clock};
use culvert_simulator::{Fleet, Sample};

use crate::{arguments, output};

const EARLIER_READINGS: u32 = 480;
const EARLIER_INTERVAL: Duration = Duration::from_hours(6);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Covers in the fleet
    #[arg(long, default_value_t = 380, visible_alias = "sensors")]
    covers: usize,
    /// The same seed and times give the same messages
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Time between a cover's readings
    #[arg(long, default_value = "1m", value_parser = arguments::duration)]
    interval: Duration,
    /// Send this much history as fast as the broker takes it, then stop [default: run live]
    #[arg(long, value_parser = arguments::duration, value_name = "DURATION")]
    backfill: Option<Duration>,
    /// When the history ends, in RFC 3339 [default: now]
    #[arg(long, requires = "backfill", conflicts_with = "follow", value_name = "TIME")]
    until: Option<Time>,
    /// Go on live after the history
    #[arg(long, requires = "backfill")]
    follow: bool,
    /// Covers that are lifted for three readings, in the history or else the first ten rounds
    #[arg(long, default_value_t = 1)]
    trips: usize,
    /// Covers whose cells are failing; four months of their earlier readings are sent first
    #[arg(long, default_value_t = 0)]
    dying: usize,
    /// At most this many messages a second
    #[arg(long)]
    rate: Option<NonZeroU32>,
    /// Print the history as input for `culvert decode`, instead of publishing it
    #[arg(long, requires = "backfill", conflicts_with = "follow")]
    print: bool,
    /// Print the fleet's manholes as CSV in EPSG:4326, for `culvert assets import`
    #[arg(long, conflicts_with = "backfill")]
    assets: bool,
}

pub(crate) async fn execute(config: &Config, arguments: Arguments) -> anyhow::Result<()> {
    let Arguments {
        covers,
        seed,
        interval,
        backfill,
        until,
        follow,
        trips,
        dying,
        rate,
        print,
        assets,
    } = arguments;
    ensure!(interval >= Duration::from_millis(1), "--interval must be at least 1ms");
    ensure!((1..=10_000_000).contains(&covers), "--covers must be from 1 to 10,000,000");
    let history = u32::try_from(backfill.unwrap_or_default().as_micros() / interval.as_micros())?;
    // On a grid, so that two runs agree where they overlap.
    let end = until.unwrap_or_else(clock::now);
    let start =
        Time(end.0 - end.0.rem_euclid(interval.as_micros().try_into()?)) - interval * history;
    let rounds = if backfill.is_none() || follow { u32::MAX } else { history };

    let mut fleet = Fleet::new(covers, seed);
    if assets {
        return output::lines(fleet.asset_list());
    }
    for trip in fleet.plan_trips(trips, start, interval, if history == 0 { 10 } else { history }) {
        tracing::info!("{} is lifted at {}", Fleet::id(trip.cover), trip.from);
    }
    fleet.plan_failing_cells(dying, end);
    let earlier = (1..=EARLIER_READINGS)
        .rev()
        .map(|count| (start - EARLIER_INTERVAL * count, dying.min(covers), false));
    let rounds = (0..rounds).map(|round| (start + interval * round, covers, round >= history));
    let schedule = earlier
        .chain(rounds)
        .flat_map(|(time, covers, is_live)| (0..covers).map(move |cover| (time, cover, is_live)));

    if print {
        return output::lines(schedule.map(|(time, cover, _)| {
            let Sample { topic, payload } = fleet.sample(cover, time);
            serde_json::json!({"topic": topic, "payload": payload, "received_at": time.to_string()})
                .to_string()
        }));
    }

    let mut publisher = culvert_simulator::connect(&config.mqtt).await?;
    let (started_at, mut sent) = (Instant::now(), 0_u64);
    for (time, cover, is_live) in schedule {
        let mut early = rate.map_or(Duration::ZERO, |rate| {
            (Duration::from_secs(sent) / rate.get()).saturating_sub(started_at.elapsed())
        });
        if is_live {
            // Live covers take turns through the interval.
            early = early
                .max((time + interval.mul_f64(cover as f64 / covers as f64)).since(clock::now()));
        }
        if early > Duration::from_millis(1) {
            publisher.idle(early).await?;
        }
        let Sample { topic, payload } = fleet.sample(cover, time);
        publisher.publish(topic, payload).await?;
        sent += 1;
    }
    publisher.close().await?;
    crate::output::lines([format!("Published {sent} readings in {:.2?}.", started_at.elapsed())])?;
    Ok(())
}
