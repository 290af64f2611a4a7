//! Between an edge and central ingress. A broker acknowledges what it may then drop, so an edge
//! keeps each parcel until ingress itself sends a receipt.

use culvert_model::{Parcel, avro};

use super::Publish;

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

/// A filter such as `#` brings ingress its own receipts back.
pub(super) fn is_receipt(publish: &Publish) -> bool {
    publish.topic.starts_with(ROOT.as_bytes()) && publish.topic.ends_with(b"/receipts")
}

/// The parcel, and the receipt to publish once it is durable.
pub(super) fn unpack(publish: &Publish) -> Option<(Parcel, Publish)> {
    let id = publish.topic.strip_prefix(ROOT.as_bytes())?.strip_suffix(b"/parcels")?;
    let id = str::from_utf8(id).ok().filter(|id| crate::config::topic_name(id).is_ok())?;
    // The broker's ACL vouches for the topic, and nothing does for the payload.
    let parcel = Parcel {
        ingress: format!("edge:{id}").into(),
        ..avro::decode(&publish.payload, None).ok()?
    };
    let receipt = Publish {
        topic: receipts_topic(id).into(),
        payload: receipt(&parcel).into(),
        ..Publish::default()
    };
    Some((parcel, receipt))
}
