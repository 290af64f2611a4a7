//! A device's `online`, or the `offline` of its last will. Anything else is read as JSON.

use culvert_model::Reject;

use crate::draft::{Context, Drafts};
use crate::fields::{Role, Roles};
use crate::json::{self, Json};

const NAMES: [&str; 5] = ["status", "state", "online", "connected", "availability"];

pub(super) fn read(context: &Context<'_>, drafts: &mut Drafts) -> Result<(), Reject> {
    let text = json::text(context.message.payload)?;
    if let Some(online) = says_online(&Json::Text(text.trim_matches('"').into())) {
        drafts.presence(None, online);
        return Ok(());
    }
    json::parse(&text, |tree| {
        let Some(online) = NAMES.iter().find_map(|name| says_online(tree.get(name)?)) else {
            return super::json::read_tree(tree, context, drafts);
        };
        let roles = Roles::of(tree);
        let in_payload = roles.get(Role::SensorId).and_then(Json::as_id);
        drafts.presence(in_payload.filter(|_| context.sensor_id().is_none()), online);
        // A last will was written at connect, so whatever else it holds is stale.
        let said_with_it =
            1 + [Role::Time, Role::SensorId].into_iter().filter_map(|role| roles.get(role)).count();
        if online && tree.members().len() > said_with_it {
            super::json::read_tree(tree, context, drafts)?;
        }
        Ok(())
    })
}

fn says_online(value: &Json<'_>) -> Option<bool> {
    if let Json::Bool(online) = value {
        return Some(*online);
    }
    match value.as_id()?.to_ascii_lowercase().as_str() {
        "online" | "connected" | "up" | "ready" | "true" | "1" => Some(true),
        "offline" | "disconnected" | "down" | "lost" | "false" | "0" => Some(false),
        _ => None,
    }
}
