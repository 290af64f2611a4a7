use std::collections::BTreeMap;
use std::pin::pin;

use culvert_model::{Body, Episode, Event, Keyed, Source, Text, Time};
use culvert_rules::Watch;
use culvert_runtime::Service;
use culvert_runtime::kafka::Cluster;
use futures_util::TryStreamExt;
use serde_json::json;

use crate::arguments;
use crate::output::{self, plain};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A time, or how long ago [default: the beginning]
    #[arg(long, value_parser = arguments::moment)]
    since: Option<Time>,
    #[arg(long, value_parser = arguments::moment)]
    until: Option<Time>,
    #[arg(long)]
    sensor: Option<String>,
}

/// Silence is left out: the ticks that it is judged by are not stored.
pub(super) fn execute(
    service: &Service,
    Arguments { since, until, sensor }: &Arguments,
    json: bool,
) -> anyhow::Result<()> {
    let register = Cluster::open(service)?.register()?;
    let (mut found, mut count) = (BTreeMap::new(), 0_u64);
    service.block_on(async {
        let database = service.config.connect_database().await?;
        let mut history = pin!(database.history(*since, *until, sensor.as_deref()).await?);
        let (mut sensors, mut current) = (Keyed::default(), Text::default());
        while let Some((received_at, reading)) = history.try_next().await? {
            if current != reading.sensor_id {
                (sensors, current) = (Keyed::default(), reading.sensor_id.clone());
            }
            let event = Event {
                source: Source { ingress: "backtest".into(), received_at },
                body: Body::Reading(reading),
            };
            let (episodes, reports) = (&mut Vec::new(), &mut Vec::new());
            Watch { rules: &service.config.alerts, register: &register, episodes, reports }.see(
                &event,
                &mut sensors,
                (0, 1),
            );
            found.extend(episodes.drain(..).map(|episode| (episode.id.clone(), episode)));
            count += 1;
        }
        anyhow::Ok(())
    })?;

    let mut episodes: Vec<Episode> =
        found.into_values().filter(|episode| !episode.withdrawn).collect();
    episodes.sort_by_key(|episode| episode.raised_at);
    let mut by_kind = BTreeMap::<_, usize>::new();
    episodes.iter().for_each(|episode| *by_kind.entry(episode.kind.as_str()).or_default() += 1);
    let summary = (!json).then(|| format!("Episodes in {count} readings: {}", json!(by_kind)));
    output::lines(episodes.iter().map(|episode| line(episode, json)).chain(summary))
}

fn line(episode: &Episode, as_json: bool) -> String {
    let Episode { kind, sensor_id, raised_at, evidence, .. } = episode;
    let cleared_at = episode.cleared_at.map(|time| time.to_string());
    if as_json {
        let object = json!({
            "kind": kind,
            "sensor_id": sensor_id,
            "raised_at": raised_at.to_string(),
            "cleared_at": cleared_at,
            "evidence": evidence,
        });
        return object.to_string();
    }
    let end = cleared_at.as_deref().unwrap_or("the end");
    plain(&format!("{kind:<16}{sensor_id}  {raised_at} to {end}  {}", json!(evidence)))
}
