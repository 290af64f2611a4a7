//! A Feature, a FeatureCollection or a bare Point. 2008's `crs` member is honoured.

use culvert_model::{Reject, RejectCode, TimeSource};

use crate::context::Context;
use crate::crs::Epsg;
use crate::draft::Draft;
use crate::findings::Findings;
use crate::json::{self, Json};
use crate::time::Clock;
use crate::{fields, position};

pub(crate) fn read(context: &Context<'_>, findings: &mut Findings<'_>) -> Result<(), Reject> {
    json::parse(&json::text(context.message.payload)?, |root| {
        let crs = context.mapping(&None).crs.map(Ok);
        match root {
            Json::Array(features) => {
                features.iter().try_for_each(|it| read_object(it, &crs, context, findings))
            }
            object => read_object(object, &crs, context, findings),
        }
    })
}

fn read_object(
    object: &Json<'_>,
    crs: &Option<Result<Epsg, String>>,
    context: &Context<'_>,
    findings: &mut Findings<'_>,
) -> Result<(), Reject> {
    let crs = object.get("crs").map(position::named_crs).or(crs.clone());
    let is = |kind: &str| {
        object
            .get("type")
            .and_then(Json::as_str)
            .is_some_and(|it| it.trim().eq_ignore_ascii_case(kind))
    };
    if is("FeatureCollection") {
        let features = object.get("features").map_or(&[][..], Json::items);
        return features
            .iter()
            .try_for_each(|feature| read_object(feature, &crs, context, findings));
    }
    if !is("Feature") && !is("Point") {
        return Err(
            RejectCode::Malformed.because("`type` is not Feature, FeatureCollection or Point")
        );
    }
    let geometry = if is("Point") { Some(object) } else { object.get("geometry") };
    let no_point = || Err("the geometry is not a point".to_owned());
    let draft = Draft {
        position: geometry
            .map(|geometry| position::geometry(geometry, crs).unwrap_or_else(no_point)),
        ..Draft::of(object.get("id").and_then(Json::as_id))
    };
    let none = Json::Object(Vec::new());
    let properties =
        object.get("properties").filter(|it| matches!(it, Json::Object(_))).unwrap_or(&none);
    let context = &Context { root: Some(object), ..*context };
    let mut draft = fields::read(properties, draft, context, findings)?;
    // OGC's JSON-FG puts the time beside the properties.
    if let (None, Some(time)) = (draft.time, object.get("time")) {
        let clock = Clock {
            mapping: context.mapping(&draft.sensor_id),
            received_at: context.message.received_at,
        };
        let time = clock.read(time.get("timestamp").unwrap_or(time)).ok().flatten();
        draft.time =
            time.filter(|time| context.is_possible(*time)).map(|time| (time, TimeSource::Device));
    }
    findings.reading(draft, context)
}
