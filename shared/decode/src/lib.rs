//! MQTT messages to readings. Nothing here does I/O or reads a clock.
//!
//! A format turns bytes into drafts; [`Decoder`] then settles what all formats share:
//! identity, time, limits and position.

mod crs;
mod draft;
mod fields;
mod formats;
mod json;
pub mod limits;
mod number;
mod position;
mod route;
mod time;

use culvert_model::{Presence, Reading, Reject, RejectCode, Time};

pub use crs::{Epsg, Projector};
use draft::{Context, Drafts};
pub use formats::Format;
pub use route::{Mapping, Route};

#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub topic: &'a str,
    pub payload: &'a [u8],
    pub received_at: Time,
    /// The broker replayed it from its retained store.
    pub retained: bool,
    /// The route that ingress took it by, or nothing.
    pub route: &'a str,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    pub readings: Vec<Reading>,
    pub presence: Vec<Presence>,
    /// Why there are no readings, when there are none.
    pub ignored: &'static str,
}

pub struct Decoder {
    routes: Vec<Route>,
    projector: Projector,
}

impl Decoder {
    /// Fails if PROJ does not know a CRS that a route names.
    pub fn new(routes: &[Route], mut projector: Projector) -> Result<Decoder, String> {
        let routes: Vec<_> = routes.iter().filter(|route| route.is_decoded()).cloned().collect();
        for epsg in routes.iter().filter_map(|route| route.mapping.crs) {
            projector.check(epsg.0)?;
        }
        Ok(Decoder { routes, projector })
    }

    pub fn decode(&mut self, message: Message<'_>) -> Result<Decoded, Reject> {
        limits::PAYLOAD_BYTES.check(message.payload.len())?;
        let route = route_for(&self.routes, message)?;
        if message.payload.is_empty() {
            let ignored = "an empty message clears a retained one";
            return Ok(Decoded { ignored, ..Decoded::default() });
        }
        let context = Context { message, route };
        let mut drafts = Drafts::default();
        route.format().read(&context, &mut drafts)?;
        drafts.settle(&context, &mut self.projector)
    }
}

/// The route that ingress chose, or the first that matches if that one has been renamed.
fn route_for<'a>(routes: &'a [Route], message: Message<'_>) -> Result<&'a Route, Reject> {
    let matches = |route: &&Route| route.filter.matches(message.topic);
    (routes.iter().filter(|route| route.name == message.route).find(matches))
        .or_else(|| routes.iter().find(matches))
        .ok_or_else(|| RejectCode::NoRoute.because("no route with a format matches the topic"))
}
