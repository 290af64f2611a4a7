//! What operators ask and do. The commands and the console share it, so they cannot disagree.

pub mod actions;
pub mod publish;
pub mod rejects;
mod status;

pub use status::status;
