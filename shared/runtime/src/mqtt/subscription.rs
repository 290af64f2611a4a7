//! Keeps the broker's session on the source's filters, and notes how well it protects them.

use culvert_model::Fault;

use super::{Connection, Incoming, Outgoing, Source};
use crate::Service;

pub(super) struct Subscription<'a> {
    service: &'a Service,
    source: &'a Source<'a>,
    connections: u64,
    pub(super) is_granted: bool,
    pub(super) old_filters: OldFilters,
}

/// A session keeps them, and one that overlaps a new filter would double messages.
#[derive(PartialEq)]
pub(super) enum OldFilters {
    Unknown,
    BeingRemoved,
    Gone,
}

impl<'a> Subscription<'a> {
    pub(super) fn new(service: &'a Service, source: &'a Source<'a>) -> Self {
        let old_filters = OldFilters::Unknown;
        Subscription { service, source, connections: 0, is_granted: false, old_filters }
    }

    /// On every connect, whatever CONNACK says: a broker can keep a session and lose its filters.
    pub(super) fn begin(&mut self, link: &mut Connection) -> Result<(), Fault> {
        if let Some(seconds) = link.accepted.session_expiry.filter(|seconds| *seconds < u32::MAX) {
            tracing::warn!("{} keeps messages only through an outage of {seconds} s", link.address);
        }
        (self.is_granted, self.old_filters) = (false, OldFilters::Unknown);
        self.connections += 1;
        if self.source.filters.is_empty() {
            self.judge(&[], link);
        }
        self.keep_alive(link)?;
        self.reconcile(link)
    }

    /// Until the filters are granted, by asking for them.
    pub(super) fn keep_alive(&self, link: &mut Connection) -> Result<(), Fault> {
        link.queue(if self.is_granted {
            Outgoing::Ping
        } else {
            Outgoing::Subscribe(&self.source.filters)
        })
    }

    pub(super) fn reconcile(&mut self, link: &mut Connection) -> Result<(), Fault> {
        let Source { earlier_filters, filters, standing, .. } = self.source;
        let (Some(earlier), OldFilters::Unknown) = (earlier_filters.get(), &self.old_filters)
        else {
            return Ok(());
        };
        if (self.connections > 1 || !earlier.is_empty()) && !link.accepted.has_session {
            tracing::warn!("{} has lost the session, and any messages it held", link.address);
            self.service.metrics.mqtt_sessions_lost.add(1);
            standing.lock().sessions_lost += 1;
        }
        let stale: Vec<_> = earlier.iter().filter(|it| !filters.contains(it)).cloned().collect();
        if stale.is_empty() {
            self.old_filters = OldFilters::Gone;
            return Ok(());
        }
        self.old_filters = OldFilters::BeingRemoved;
        link.queue(Outgoing::Unsubscribe(&stale))
    }

    pub(super) fn hear(&mut self, packet: Incoming, link: &Connection) {
        match packet {
            Incoming::Subscribed(grants) => self.judge(&grants, link),
            Incoming::Unsubscribed => self.old_filters = OldFilters::Gone,
            _ => {}
        }
    }

    fn judge(&mut self, grants: &[Result<u8, String>], link: &Connection) {
        match link.is_protected(&self.source.filters, grants) {
            Ok(is_protected) => {
                self.note_protection(is_protected && link.accepted.session_expiry != Some(0), link);
                match grants {
                    [] => tracing::info!("this replica has no route on {}", link.address),
                    _ => tracing::info!(
                        "subscribed to {} with MQTT {}",
                        link.address,
                        link.version()
                    ),
                }
                self.service.health.clear(self.source.name);
                self.source.standing.lock().has_subscribed = true;
                self.is_granted = true;
            }
            Err(refusal) => self.service.health.report(self.source.name, &refusal),
        }
    }

    /// A publisher's QoS 0 is as unprotected as a broker's. One such message shows it.
    pub(super) fn note_protection(&self, is_protected: bool, link: &Connection) {
        let (name, mut standing) = (self.source.name, self.source.standing.lock());
        if !is_protected && !std::mem::replace(&mut standing.is_unprotected, true) {
            tracing::warn!(
                "source {name} is unprotected: {} delivers at QoS 0 or keeps no session, so an outage loses messages",
                link.address
            );
        }
        self.service.metrics.mqtt_unprotected.set_for_broker(name, standing.is_unprotected.into());
    }
}
