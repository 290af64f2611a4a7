//! What every service shares. Its two loops, [`consumer`] and [`mqtt::forward`], are the only
//! code that acknowledges anything.

pub mod check;
pub mod clock;
pub mod config;
pub mod consumer;
pub mod kafka;
pub mod mqtt;
mod pace;
pub mod process;
mod service;
pub mod spool;
pub mod telemetry;

pub use config::Config;
pub use service::{Backoff, Service};
