use base64::prelude::{BASE64_STANDARD, Engine};
use culvert_store::RejectGroup;
use serde_json::{Value, json};

pub fn as_json(RejectGroup { count, first_received_at, sample }: &RejectGroup) -> Value {
    let mut line = json!({
        "count": count,
        "code": sample.code,
        "reason": sample.reason,
        "route": sample.route,
        "topic": sample.mqtt_topic,
        "first_received_at": first_received_at.to_string(),
        "received_at": sample.source.received_at.to_string(),
    });
    add_payload(&mut line, &sample.payload);
    line
}

/// As `culvert decode` reads it.
pub fn add_payload(message: &mut Value, payload: &[u8]) {
    match str::from_utf8(payload) {
        Ok(text) if !text.contains('\0') => message["payload"] = text.into(),
        _ => message["payload_base64"] = BASE64_STANDARD.encode(payload).into(),
    }
}
