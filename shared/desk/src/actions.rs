//! Acknowledging, shelving and maintenance windows.

use std::time::Duration;

use culvert_model::{Action, ActionKind, Fault};
use culvert_runtime::kafka::{self, Cluster};
use culvert_runtime::{Service, clock};
use culvert_store::Batch;

use crate::publish;

/// Shelving always expires.
const LONGEST_SHELVING: Duration = Duration::from_hours(31 * 24);

/// An action of now, which has no subject yet.
pub fn signed(kind: ActionKind, by: &str, note: &str) -> Action {
    Action {
        id: uuid::Uuid::new_v4().to_string(),
        kind,
        taken_at: clock::stamp(),
        taken_by: by.to_owned(),
        note: note.to_owned(),
        episode_id: None,
        asset_id: None,
        district: None,
        starts_at: None,
        ends_at: None,
    }
}

pub fn shelving(duration: Duration, by: &str, note: &str) -> Result<Action, &'static str> {
    if duration > LONGEST_SHELVING {
        return Err("an alarm is shelved for 31 days at most");
    }
    Ok(Action { ends_at: Some(clock::now() + duration), ..signed(ActionKind::Shelve, by, note) })
}

pub fn take(service: &Service, cluster: &Cluster, actions: &[Action]) -> Result<(), Fault> {
    publish::to_table(service, cluster, kafka::ACTIONS, actions, |action| action.id.clone())?;
    let batch = Batch { actions: actions.to_vec(), ..Batch::default() };
    publish::to_database(service, async |database| database.write(&[batch], &[]).await.map(drop));
    Ok(())
}
