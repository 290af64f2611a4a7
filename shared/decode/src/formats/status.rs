//! A device's `online`, or the `offline` of its last will. Anything else is read as JSON.

use culvert_model::Reject;

use crate::context::Context;
use crate::findings::Findings;
use crate::json::{self, Json};
use crate::roles::{Role, Roles};

const NAMES: [&str; 5] = ["status", "state", "online", "connected", "availability"];

pub(crate) fn read(context: &Context<'_>, findings: &mut Findings<'_>) -> Result<(), Reject> {
    let text = json::text(context.message.payload)?;
    if let Some(online) = says_online(&Json::Text(text.trim_matches('"').into())) {
        return findings.presence(None, online, context);
    }
    json::parse(&text, |tree| {
        let Some(online) = NAMES.iter().find_map(|name| says_online(tree.get(name)?)) else {
            return super::json::read_tree(tree, context, findings);
        };
        let roles = Roles::of(tree);
        let in_payload = roles.get(Role::SensorId).and_then(Json::as_id);
        let context = &Context { root: Some(tree), ..*context };
        findings.presence(in_payload.filter(|_| context.sensor_id().is_none()), online, context)?;
        // A last will was written at connect, so whatever else it holds is stale.
        let said_with_it =
            1 + [Role::Time, Role::SensorId].into_iter().filter_map(|role| roles.get(role)).count();
        if online && tree.members().len() > said_with_it {
            super::json::read_tree(tree, context, findings)?;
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
