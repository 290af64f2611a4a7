//! Culvert's records, and the forms in which they are stored. Nothing here does I/O.

mod action;
mod asset;
pub mod avro;
mod episode;
mod event;
mod fault;
mod filter;
mod metrics;
mod parcel;
mod period;
pub mod raw;
mod register;
mod reject;
mod row;
mod state;
mod time;

pub use action::{Action, ActionKind, Actions};
pub use asset::{Asset, Device, Entry, Installation, Registration, device_id};
pub use compact_str::CompactString as Text;
pub use episode::{AlertKind, Episode};
pub use event::{Body, Event, Point, Position, Presence, Reading, Source, Tick, TimeSource};
pub use event::{Replace, Retract};
pub use fault::{Fault, OrWait};
pub use filter::Filter;
pub use metrics::{Flags, Metrics, Named, Value};
pub use parcel::{Arrival, Parcel};
pub use period::Period;
pub use register::{Register, Whereabouts};
pub use reject::{Reject, RejectCode, Rejected};
pub use row::{RowChange, RowOperation};
pub use state::Keyed;
pub use time::Time;
