//! The `culvert` binary against real servers. `make test` starts them.
#![allow(clippy::unwrap_used)]

mod alerts;
mod assets;
mod audit;
mod burst;
mod commands;
mod edge;
mod faults;
mod formats;
mod history;
mod ingress;
mod notifier;
mod registry;
mod scaling;
mod sink;
mod spool;
mod support;
mod topics;
