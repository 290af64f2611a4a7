//! MQTT 5 and 3.1.1: rumqttc's codec over a socket that is read and written in batches.

mod address;
mod condition;
mod connection;
pub mod edge;
mod forwarder;
mod pending;
mod publisher;
mod rest;
mod skips;
mod source;
mod subscription;
mod window;
mod wire;

pub(crate) use address::Address;
pub use condition::Condition;
pub use connection::{Connection, Session};
pub use forwarder::forward;
pub use publisher::Publisher;
pub use source::Source;
pub use wire::{Incoming, Outgoing, Publish};
