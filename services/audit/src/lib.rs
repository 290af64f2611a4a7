//! Checks the logs and the database against each other, and repairs what differs.
//!
//! Each check sorts the log on disk, so that all of one key meets and memory stays flat. A repair is
//! a record appended to the log, so only the sink writes rows and a second run finds nothing to do.

mod ledger;
mod logs;
mod messages;
mod repair;
mod rows;
mod sort;

pub use logs::{Logs, Scope};
pub use messages::MessageCounts;
pub use repair::Repairs;
pub use rows::ReadingCounts;
