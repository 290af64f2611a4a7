//! All of Culvert's SQL.

mod alarms;
mod assets;
mod batch;
mod columns;
mod connect;
mod copy;
mod episodes;
mod history;
mod inspect;
mod latest;
mod layers;
mod merge;
mod observations;
mod offsets;
mod packed;
mod query;
mod rejects;
mod schema;
mod slots;
mod tls;
mod user_tables;

pub use alarms::AlarmQuery;
pub use assets::{Registered, Unassigned};
pub use batch::{Batch, Written};
pub use connect::Database;
pub use inspect::{Standing, merged};
pub use layers::{CHARTED, Layer, Layers, Selection};
pub use merge::{Change, Operation};
pub use offsets::{LogPartition, Move};
pub use packed::Packed;
pub use rejects::{RejectGroup, RejectQuery};
pub use schema::WhenAbsent;
pub use slots::{Lsn, Slot};
pub use user_tables::{Statement, UserColumn, UserRow, UserRows, UserTable};
