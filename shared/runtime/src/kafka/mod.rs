//! Kafka, with the settings that keep it from losing or reordering anything.

pub(crate) mod check;
mod client;
mod cluster;
mod create;
mod follower;
mod lag;
mod layout;
mod mirror;
mod native;
mod outbox;
mod producer;
mod record;
mod registry;
mod scan;
mod spare;

pub(crate) use client::{Complaints, SharedProbe, TIMEOUT, consumer_settings};
pub use cluster::{Cluster, Topic};
pub use follower::Follower;
pub use lag::Observer;
pub use mirror::{Mirror, Table};
pub(crate) use native::Inbox;
pub use outbox::{Outbox, Output};
pub use producer::{Confirmation, Producer};
pub use record::Record;
pub use registry::AvroReader;
pub use scan::Stretch;

use crate::config;

pub const RAW: &str = "raw";
pub const READINGS: &str = "readings";
pub const REJECTS: &str = "rejects";
pub const ALERTS: &str = "alerts";
pub const ASSETS: &str = "assets";
pub const ACTIONS: &str = "actions";
pub const SILENCES: &str = "silences";

/// A single log, since any two messages may be about one row.
pub const TABLES: &str = "tables";

/// What the topics and MQTT subscriptions were when first used.
const LAYOUT: &str = "layout";

/// Begins the layout's keys for records that retention removed unread.
pub const SKIPPED: &str = "skipped ";

pub(crate) fn is_own_topic(kafka: &config::Kafka, topic: &str) -> bool {
    topic.strip_prefix(&kafka.name("")).is_some_and(|suffix| {
        [RAW, READINGS, REJECTS, ALERTS, ASSETS, ACTIONS, SILENCES, LAYOUT].contains(&suffix)
            || suffix.ends_with(".state")
    })
}
