use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::{Extension, Json};
use culvert_desk::actions;
use culvert_model::{Action, ActionKind, Period};
use culvert_runtime::kafka::Cluster;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Shared;
use crate::failure::Failure;
use crate::guard::User;

const MOST_TEXT_BYTES: usize = 2_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    action: ActionKind,
    episode_id: String,
    #[serde(rename = "for")]
    duration: Option<Period>,
    /// Counts only where nobody signs in.
    by: Option<String>,
    #[serde(default)]
    note: String,
}

/// It takes only JSON, which no other site's form can send.
pub(crate) async fn take(
    State(console): Shared,
    Extension(User(user)): Extension<User>,
    request: Result<Json<Request>, JsonRejection>,
) -> Result<Json<Value>, Failure> {
    let Json(Request { action, episode_id, duration, by, note }) = request?;
    let by = user
        .or(by)
        .filter(|name| !name.trim().is_empty())
        .ok_or_else(|| Failure::bad_request("say who you are, in `by`"))?;
    if [&by, &note, &episode_id]
        .iter()
        .any(|text| text.len() > MOST_TEXT_BYTES || text.contains('\0'))
    {
        return Err(Failure::bad_request("a name or a note is at most 2,000 bytes, with no NUL"));
    }
    let action = match (action, duration) {
        (ActionKind::Acknowledge, _) => Ok(actions::signed(action, by.trim(), &note)),
        (ActionKind::Shelve, Some(Period(duration))) => {
            actions::shelving(duration, by.trim(), &note)
        }
        (ActionKind::Shelve, None) => Err("say for how long, in `for`"),
        (ActionKind::Maintenance, _) => Err("the action is acknowledge or shelve"),
    };
    let action = action.map_err(Failure::bad_request)?;
    if !console.readers.get().await?.has_episode(&episode_id).await? {
        return Err(Failure::not_found("alarm"));
    }
    let answer = json!({"action": action.kind, "episode_id": episode_id, "by": action.taken_by});
    let action = Action { episode_id: Some(episode_id), ..action };
    console
        .with_kafka(|service| actions::take(service, &*Cluster::open(service)?, &[action]))
        .await?;
    Ok(Json(answer))
}
