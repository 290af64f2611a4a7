//! How far behind each stage is, and what may have been lost before Kafka.

use std::time::Duration;

use culvert_model::Fault;
use culvert_runtime::kafka::{self, Cluster, Topic};
use culvert_runtime::mqtt::Condition;
use culvert_runtime::{Service, clock};
use serde_json::{Value, json};

const FRAME_WINDOW: Duration = Duration::from_hours(1);

pub fn status(service: &Service) -> Result<Value, Fault> {
    let cluster = Cluster::open_used(service)?;
    let (raw, readings, alerts) =
        (cluster.log(kafka::RAW)?, cluster.log(kafka::READINGS)?, cluster.log(kafka::ALERTS)?);
    let config = &service.config;
    let tables =
        (!config.tables.is_empty()).then(|| cluster.single_log(kafka::TABLES)).transpose()?;
    let (rejects, silences) = (cluster.log(kafka::REJECTS)?, cluster.single_log(kafka::SILENCES)?);
    let central = [
        ("normaliser", vec![&raw]),
        ("alerts", vec![&readings]),
        ("alerts.districts", vec![&silences]),
        ("postgis-sink", vec![&readings, &alerts, &rejects]),
    ];
    let groups = (central.into_iter())
        .chain(config.sensorthings.base().map(|_| ("sensorthings-sink", vec![&readings])))
        .chain(tables.iter().map(|topic| ("table-sink", vec![topic])))
        .map(|(name, topics)| (name.to_owned(), topics))
        .chain(
            config.notifier.channels.keys().map(|name| (format!("notifier.{name}"), vec![&alerts])),
        );
    let mut stages = Vec::new();
    for (name, topics) in groups {
        let observer = cluster.observer(&name)?;
        for topic in topics {
            stages.push(stage(service, &cluster, &name, topic, &observer.next_offsets(topic)?)?);
        }
    }
    let database = service
        .block_on(database(service))
        .unwrap_or_else(|fault| json!({"unavailable": fault.to_string()}));
    let passed =
        Vec::from_iter(cluster.recall_all(kafka::SKIPPED).into_iter().map(|(_, loss)| loss));
    Ok(json!({
        "ingress": Condition::of_all(&cluster),
        "stages": stages,
        "database": database,
        "passed_by_retention": passed,
    }))
}

fn stage(
    service: &Service,
    cluster: &Cluster,
    name: &str,
    topic: &Topic,
    committed: &[Option<i64>],
) -> Result<Value, Fault> {
    let whole = cluster.whole(topic)?;
    let (unread, starts) = (whole.after(committed), whole.offsets.iter().map(|range| range.start));
    let expired: i64 =
        starts.zip(committed).map(|(first, next)| (first - next.unwrap_or(first)).max(0)).sum();
    let lag = cluster
        .first_times(&unread)?
        .into_iter()
        .min()
        .map_or(Duration::ZERO, |oldest| clock::now().since(oldest));
    let retention_left = service.config.kafka.retention.0.saturating_sub(lag);
    Ok(json!({
        "stage": name,
        "topic": &*topic.name,
        "has_run": committed.iter().any(Option::is_some),
        "lag_records": unread.records(),
        "lag_seconds": lag.as_secs(),
        "retention_left_hours": retention_left.as_secs() / 3_600,
        "expired_unread": expired,
    }))
}

async fn database(service: &Service) -> Result<Value, Fault> {
    let database = service.config.connect_database().await?;
    let now = clock::now();
    let frames = database.frames_missed(now - FRAME_WINDOW, now).await?;
    Ok(json!({"rejects": database.unresolved_rejects().await?, "frames_missed_last_hour": frames}))
}
