//! MQTT 5 and 3.1.1: rumqttc's codec over a socket that is read and written in batches.

mod address;
mod connection;
mod forwarder;
mod wire;

pub(crate) use address::Address;
pub use connection::{Connection, Session};
pub use forwarder::{Arrival, Cargo, Source, forward};
pub use wire::{Incoming, Outgoing, Publish};
