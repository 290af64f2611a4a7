//! The `culvert` binary against real servers. `make test` starts them.
#![allow(clippy::unwrap_used)]

mod burst;
mod commands;
mod faults;
mod formats;
mod ingress;
mod registry;
mod scaling;
mod sink;
mod support;
mod topics;
