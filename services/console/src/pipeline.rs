//! What `culvert status` and `culvert rejects list` show.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use culvert_desk::rejects;
use culvert_model::Fault;
use culvert_store::RejectQuery;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{Console, Shared};

/// However many pages are open, Kafka is asked no more often.
const FRESH_FOR: Duration = Duration::from_secs(5);

const MOST_CAUSES: usize = 50;
const SAMPLE_BYTES: usize = 2_000;

pub(crate) type Recent = Mutex<Option<(Instant, Value)>>;

/// Either half is `{"error": WHY}` where it cannot be had.
pub(crate) async fn report(State(console): Shared) -> Json<Value> {
    let mut recent = console.status.lock().await;
    if let Some((_, report)) = recent.as_ref().filter(|(made_at, _)| made_at.elapsed() < FRESH_FOR)
    {
        return Json(report.clone());
    }
    let (status, rejects) =
        tokio::join!(console.with_kafka(culvert_desk::status), causes(&console));
    let [status, rejects] = [status, rejects]
        .map(|half| half.unwrap_or_else(|fault| json!({"error": fault.to_string()})));
    Json(recent.insert((Instant::now(), json!({"status": status, "rejects": rejects}))).1.clone())
}

async fn causes(console: &Console) -> Result<Value, Fault> {
    let (reader, query) =
        (console.readers.get().await?, RejectQuery { since: None, cause: None, is_grouped: true });
    let groups = reader.0.rejects(&query).await?.take(MOST_CAUSES).map_ok(|mut group| {
        group.sample.payload.truncate(SAMPLE_BYTES);
        rejects::as_json(&group)
    });
    groups.try_collect().await.map(Value::Array)
}
