//! ChirpStack v4, with its JSON marshaler.

use culvert_model::{Reject, RejectCode};

use super::lorawan::{self, Uplink};
use crate::context::Context;
use crate::draft::Draft;
use crate::fields;
use crate::findings::Findings;
use crate::json::{self, Json};

pub(crate) fn read(context: &Context<'_>, findings: &mut Findings<'_>) -> Result<(), Reject> {
    let kind = context.message.topic.rsplit('/').next().unwrap_or_default();
    if matches!(kind, "down" | "ack" | "txack" | "log" | "integration") {
        return findings.ignore("not an uplink");
    }
    json::parse(&json::text(context.message.payload)?, |event| {
        let not_v4 =
            || RejectCode::Malformed.because("not from ChirpStack v4: `deviceInfo` is missing");
        let device = event.get("deviceInfo").ok_or_else(not_v4)?;
        let model = device.get("deviceProfileName").and_then(Json::as_str);
        let context = &Context { root: Some(event), model, ..*context };
        let draft = lorawan::draft(device.get("devEui"), event.get("time"), context);
        // A bridge may have renamed the topic, so the fields decide too.
        let has = |name| event.get(name).is_some();
        if kind == "up" || has("rxInfo") || has("object") {
            parts(event).read(draft, context, findings)
        } else if kind == "status" || has("margin") {
            lorawan::server_reading(status(event, draft)?, context, findings)
        } else if let Some(location) = event.get("location") {
            lorawan::server_reading(
                Draft { position: lorawan::location(location), ..draft },
                context,
                findings,
            )
        } else if has("devAddr") {
            lorawan::sign_of_life("a join", draft, context, findings)
        } else {
            findings.ignore("not an uplink")
        }
    })
}

fn parts<'j>(event: &'j Json<'j>) -> Uplink<'j> {
    Uplink {
        port: event.get("fPort"),
        bytes: event.get("data"),
        decoded: event.get("object"),
        remedy: "give the device profile a codec, or look for its errors in the device's log",
        frame_count: event.get("fCnt"),
        receptions: event.get("rxInfo").map_or(&[], Json::items),
        gateway_id: |reception| reception.get("gatewayId"),
        registered_at: None,
    }
}

fn status(event: &Json<'_>, mut draft: Draft) -> Result<Draft, Reject> {
    // With either set, the level is a zero that means nothing.
    let is_set = |name| matches!(event.get(name), Some(Json::Bool(true)));
    let has_level = !is_set("batteryLevelUnavailable") && !is_set("externalPowerSource");
    let level = [("batteryLevel", "batteryLevel"), ("battery_pct", "batteryLevel")];
    let others =
        ["margin", "externalPowerSource", "batteryLevelUnavailable"].map(|name| (name, name));
    for (name, field) in others.into_iter().chain(level.into_iter().filter(|_| has_level)) {
        if let Some(value) = event.get(field).and_then(fields::scalar) {
            draft.add(name, value)?;
        }
    }
    Ok(draft)
}
