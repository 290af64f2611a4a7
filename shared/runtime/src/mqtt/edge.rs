//! Between an edge and central ingress. A broker acknowledges what it may then drop, so an edge
//! keeps each parcel until ingress itself sends a receipt.

use culvert_model::{Parcel, avro};

use super::{Condition, Publish};

const ROOT: &str = "culvert/edge/";

pub fn parcels_topic(edge_id: &str) -> String {
    format!("{ROOT}{edge_id}/parcels")
}

pub fn receipts_topic(edge_id: &str) -> String {
    format!("{ROOT}{edge_id}/receipts")
}

pub fn receipt(parcel: &Parcel) -> String {
    parcel.last_received_at().0.to_string()
}

pub(super) enum FromEdge {
    /// With the receipt to publish once it is durable.
    Parcel { parcel: Parcel, receipt: Publish },
    /// Sent as JSON, among the parcels.
    Condition(Condition),
    /// A filter such as `#` brings them back.
    OwnReceipt,
}

pub(super) fn unpack(publish: &Publish) -> Option<FromEdge> {
    let rest = publish.topic.strip_prefix(ROOT.as_bytes())?;
    if rest.ends_with(b"/receipts") {
        return Some(FromEdge::OwnReceipt);
    }
    let id = str::from_utf8(rest.strip_suffix(b"/parcels")?).ok();
    let id = id.filter(|id| crate::config::topic_name(id).is_ok())?;
    // The broker's ACL vouches for the topic, and nothing does for the payload.
    let name = format!("edge:{id}");
    let Ok(parcel) = avro::decode(&publish.payload, None) else {
        let condition = serde_json::from_slice(&publish.payload).ok();
        let condition = condition.filter(|it: &Condition| !it.client_id.is_empty())?;
        return Some(FromEdge::Condition(Condition { client_id: name, ..condition }));
    };
    let parcel = Parcel { ingress: name.into(), ..parcel };
    let (topic, payload) = (receipts_topic(id).into(), receipt(&parcel).into());
    Some(FromEdge::Parcel { parcel, receipt: Publish { topic, payload, ..Publish::default() } })
}
