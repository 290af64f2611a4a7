//! MQTT messages to readings. Nothing here does I/O or reads a clock.
//!
//! A format turns bytes into drafts. What all formats share is then settled in one place:
//! the mapping, identity, time, limits and position.

mod context;
mod crs;
mod draft;
mod fields;
mod findings;
mod formats;
mod json;
pub mod limits;
mod mapping;
mod number;
mod position;
mod roles;
mod route;
mod time;

use culvert_model::raw::Receipt;
use culvert_model::{Keyed, Presence, Reading, Reject, RejectCode, Time};

use context::Context;
pub use crs::{Epsg, Projector};
use findings::Findings;
pub use formats::{Format, sparkplug};
pub use json::text as payload_text;
pub use mapping::{Mapping, Path, Profiles, shipped_profiles};
pub use route::{Mappings, Route};
pub use time::parse_time;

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

impl<'a> Message<'a> {
    /// From a record of the raw topic.
    pub fn of(
        topic: &'a [u8],
        receipt: Receipt<'a>,
        payload: &'a [u8],
    ) -> Result<Message<'a>, Reject> {
        let Receipt { received_at, retained, route, oversize, size, .. } = receipt;
        if oversize {
            let cause =
                format_args!("oversize: {size} bytes are over a Kafka topic's max.message.bytes");
            return Err(RejectCode::OverLimit.because(cause));
        }
        let topic = str::from_utf8(topic)
            .map_err(|_| RejectCode::Malformed.because("the topic is not UTF-8"))?;
        Ok(Message { topic, payload, received_at, retained, route })
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    pub readings: Vec<Reading>,
    pub presence: Vec<Presence>,
    /// Why there are no readings, when there are none.
    pub ignored: &'static str,
}

/// What must be remembered between messages.
pub type Memory = Keyed<sparkplug::Node>;

pub struct Decoder {
    routes: Vec<(Route, Mappings)>,
    projector: Projector,
    /// Set by the last message, even a rejected one.
    out_of_step: Option<(usize, sparkplug::OutOfStep)>,
}

impl Decoder {
    /// Fails if a route names a profile, or a CRS, that is not known.
    pub fn new(
        routes: &[Route],
        profiles: &Profiles,
        mut projector: Projector,
    ) -> Result<Decoder, String> {
        let mut decoded = Vec::new();
        for route in routes.iter().filter(|route| route.is_decoded()) {
            let mappings = route.mappings(profiles)?;
            mappings
                .all()
                .filter_map(|mapping| mapping.crs)
                .try_for_each(|crs| projector.check(crs.0))?;
            decoded.push((route.clone(), mappings));
        }
        Ok(Decoder { routes: decoded, projector, out_of_step: None })
    }

    pub fn decode(&mut self, message: Message<'_>, memory: &mut Memory) -> Result<Decoded, Reject> {
        self.out_of_step = None;
        limits::PAYLOAD_BYTES.check(message.payload.len())?;
        let index = self.route_for(message)?;
        let (route, mappings) = &self.routes[index];
        let context = Context { message, route, mappings, model: None, root: None };
        let mut findings = Findings::new(&mut self.projector);
        match route.format() {
            _ if message.payload.is_empty() => {
                findings.ignore("an empty message clears a retained one")
            }
            Format::Json => formats::json::read(&context, &mut findings),
            Format::Status => formats::status::read(&context, &mut findings),
            Format::Ttn => formats::ttn::read(&context, &mut findings),
            Format::Chirpstack => formats::chirpstack::read(&context, &mut findings),
            Format::Geojson => formats::geojson::read(&context, &mut findings),
            Format::Senml => formats::senml::read(&context, &mut findings),
            Format::Sparkplug => {
                let mut out_of_step = None;
                let read = sparkplug::read(&context, &mut findings, memory, &mut out_of_step);
                self.out_of_step = out_of_step.map(|node| (index, node));
                read
            }
        }?;
        findings.finish()
    }

    /// The Sparkplug node, if any, of which the last message showed that something was missed.
    pub fn out_of_step(&self) -> Option<(&Route, &sparkplug::OutOfStep)> {
        self.out_of_step.as_ref().map(|(index, node)| (&self.routes[*index].0, node))
    }

    /// The route that ingress chose, or the first that matches if that one has been renamed.
    fn route_for(&self, message: Message<'_>) -> Result<usize, Reject> {
        let routes = || self.routes.iter().map(|(route, _)| route);
        (routes()
            .position(|route| route.name == message.route && route.filter.matches(message.topic)))
        .or_else(|| routes().position(|route| route.filter.matches(message.topic)))
        .ok_or_else(|| RejectCode::NoRoute.because("no route with a format matches the topic"))
    }
}
