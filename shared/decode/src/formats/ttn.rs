//! The Things Stack v3.

use culvert_model::{Reject, RejectCode};

use super::lorawan::{self, Uplink};
use crate::context::Context;
use crate::draft::Draft;
use crate::findings::Findings;
use crate::json::{self, Json};

pub(crate) fn read(context: &Context<'_>, findings: &mut Findings<'_>) -> Result<(), Reject> {
    json::parse(&json::text(context.message.payload)?, |root| {
        let Some(ids) = root.get("end_device_ids") else {
            return match root.get("downlinks") {
                Some(_) => findings.ignore("a downlink"),
                None => Err(RejectCode::Malformed
                    .because("not from The Things Stack v3: `end_device_ids` is missing")),
            };
        };
        let uplink = root.get("uplink_message");
        let model = uplink.and_then(|uplink| uplink.get("version_ids")?.get("model_id")?.as_str());
        let context = &Context { root: Some(root), model, ..*context };
        let time = uplink.and_then(|uplink| uplink.get("received_at")).or(root.get("received_at"));
        let mut draft = lorawan::draft(ids.get("device_id"), time, context);
        if let Some(Json::Bool(true)) = root.get("simulated") {
            draft.flag("uplink".into(), "simulated".into())?;
        }
        if let Some(uplink) = uplink {
            parts(uplink).read(draft, context, findings)
        } else if let Some(solved) = root.get("location_solved") {
            let position = solved.get("location").and_then(lorawan::location);
            lorawan::server_reading(Draft { position, ..draft }, context, findings)
        } else if root.get("join_accept").is_some() {
            lorawan::sign_of_life("a join", draft, context, findings)
        } else if root.get("uplink_normalized").is_some() {
            findings.ignore("a copy of an uplink")
        } else {
            findings.ignore("not an uplink")
        }
    })
}

fn parts<'j>(uplink: &'j Json<'j>) -> Uplink<'j> {
    Uplink {
        port: uplink.get("f_port"),
        bytes: uplink.get("frm_payload"),
        decoded: uplink.get("decoded_payload"),
        remedy: "give the device an uplink payload formatter",
        frame_count: uplink.get("f_cnt"),
        receptions: uplink.get("rx_metadata").map_or(&[], Json::items),
        gateway_id: |reception| reception.get("gateway_ids")?.get("gateway_id"),
        // The other entries are fixes from earlier uplinks.
        registered_at: uplink
            .get("locations")
            .and_then(|locations| lorawan::location(locations.get("user")?)),
    }
}
