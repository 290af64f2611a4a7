//! What the uplinks of all LoRaWAN servers share.

use culvert_model::{Reject, RejectCode, TimeSource, Value};

use crate::context::Context;
use crate::draft::Draft;
use crate::fields;
use crate::findings::Findings;
use crate::json::Json;
use crate::position::{self, Reported};

pub(super) struct Uplink<'j> {
    pub(super) port: Option<&'j Json<'j>>,
    pub(super) bytes: Option<&'j Json<'j>>,
    /// What the server's codec made of the bytes.
    pub(super) decoded: Option<&'j Json<'j>>,
    /// Where to add the missing codec.
    pub(super) remedy: &'static str,
    pub(super) frame_count: Option<&'j Json<'j>>,
    /// One for each gateway that heard it.
    pub(super) receptions: &'j [Json<'j>],
    pub(super) gateway_id: fn(&'j Json<'j>) -> Option<&'j Json<'j>>,
    /// Where the device is registered, for when it reports no position.
    pub(super) registered_at: Option<Reported>,
}

/// A draft for one device, at the time when the network heard it.
pub(super) fn draft(
    sensor_id: Option<&Json<'_>>,
    time: Option<&Json<'_>>,
    context: &Context<'_>,
) -> Draft {
    let time =
        time.and_then(|time| time.as_str()?.parse().ok()).filter(|time| context.is_possible(*time));
    Draft {
        time: time.map(|time| (time, TimeSource::Network)),
        ..Draft::of(sensor_id.and_then(Json::as_id))
    }
}

pub(super) fn location(location: &Json<'_>) -> Option<Reported> {
    // Both servers leave out a field that is zero.
    let degrees = |name| location.get(name).unwrap_or(&Json::Long(0));
    position::point(degrees("longitude"), degrees("latitude"), None)
}

/// A reading that the server itself made, which a profile's rules and requirements are not about.
pub(super) fn server_reading(
    mut draft: Draft,
    context: &Context<'_>,
    findings: &mut Findings<'_>,
) -> Result<(), Reject> {
    let mapped = context
        .mapping(&draft.sensor_id)
        .sensor_id
        .as_ref()
        .and_then(|path| context.mapped_id(path));
    draft.sensor_id = mapped.or(draft.sensor_id);
    findings.reading(draft, &Context { mappings: &crate::Mappings::default(), ..*context })
}

/// A frame that shows that the device is alive, and no more.
pub(super) fn sign_of_life(
    why: &'static str,
    draft: Draft,
    context: &Context<'_>,
    findings: &mut Findings<'_>,
) -> Result<(), Reject> {
    findings.presence(draft.sensor_id, true, context)?;
    findings.ignore(why)
}

impl<'j> Uplink<'j> {
    pub(super) fn read(
        self,
        draft: Draft,
        context: &Context<'j>,
        findings: &mut Findings<'_>,
    ) -> Result<(), Reject> {
        let is_for_application = self.port.and_then(Json::as_f64).is_some_and(|port| port > 0.0);
        let has_bytes = self.bytes.and_then(Json::as_str).is_some_and(|bytes| !bytes.is_empty());
        let Some(decoded) = self.decoded.filter(|decoded| !decoded.members().is_empty()) else {
            if is_for_application && has_bytes {
                let cause =
                    format_args!("the uplink has bytes but no decoded payload; {}", self.remedy);
                return Err(RejectCode::Incomplete.because(cause));
            }
            return sign_of_life("no application payload", draft, context, findings);
        };
        let mut draft = fields::read(decoded, draft, context, findings)?;
        if draft.metrics.is_empty() && !matches!(draft.position, Some(Ok(_))) {
            return sign_of_life("no measurement", draft, context, findings);
        }
        self.add_radio(&mut draft)?;
        if !matches!(draft.position, Some(Ok(_))) {
            draft.position = self.registered_at.or(draft.position);
        }
        findings.reading(draft, context)
    }

    /// From the gateway that heard it best.
    fn add_radio(&self, draft: &mut Draft) -> Result<(), Reject> {
        let rssi =
            |reception: &'j Json<'j>| reception.get("rssi").or(reception.get("channel_rssi"));
        let strength = |reception| rssi(reception).and_then(Json::as_f64).unwrap_or(f64::MIN);
        let best = self.receptions.iter().max_by(|a, b| strength(a).total_cmp(&strength(b)));
        let radio = [
            ("frame_count", self.frame_count.map_or(Some(Value::Long(0)), fields::scalar)),
            ("rssi_dbm", best.and_then(rssi).and_then(fields::scalar)),
            ("snr_db", best.and_then(|best| fields::scalar(best.get("snr")?))),
            ("gateway_id", best.and_then(self.gateway_id).and_then(Json::as_id).map(Value::Text)),
        ];
        draft.metrics.reserve(radio.len());
        for (name, value) in radio {
            if let Some(value) = value.filter(|_| draft.position_of(name).is_none()) {
                draft.add(name, value)?;
            }
        }
        Ok(())
    }
}
