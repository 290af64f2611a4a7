//! The forwarder: take MQTT messages, hand them on, and acknowledge what is durable, in order.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use culvert_model::{Arrival, Fault, OrWait, Parcel, Time};
use tokio::time::{Instant, MissedTickBehavior, interval, interval_at, timeout};

use super::pending::Pending;
use super::{Connection, Incoming, Outgoing, Publish, Session, Source, edge};
use crate::service::Backoff;
use crate::spool::Spool;
use crate::telemetry::Health;
use crate::{Service, clock, pace};

/// A larger read may have been a full TCP window, with the broker's short queue filling behind it.
const SURELY_DRAINED_BYTES: usize = 32 << 10;
const LONGEST_REST: Duration = Duration::from_millis(3);

/// A parcel is never split, and an edge's must fit a slow link.
const PARCEL_BYTES: usize = 32 << 10;

const PATIENCE: Duration = Duration::from_secs(5);

/// Fills the spool from the broker until the process stops, while `carry` empties it.
pub fn forward(
    service: &Service,
    source: &Source<'_>,
    spool: &Spool,
    carry: impl FnOnce() -> Result<(), Fault> + Send,
) {
    let span = &tracing::Span::current();
    std::thread::scope(|threads| {
        threads.spawn(|| span.in_scope(|| service.supervise(carry)));
        threads.spawn(|| span.in_scope(|| spool.keep_saving(service)));
        service.supervise(|| {
            let (pending, backoff, is_subscribed, is_reconciled, connections) = Default::default();
            let forwarder = Forwarder {
                service,
                source,
                spool,
                pending,
                backoff,
                is_subscribed,
                is_reconciled,
                connections,
            };
            // A runtime of its own, so that nothing wakes while it rests between reads.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.or_wait_for("the operating system")?.block_on(forwarder.run())
        });
        spool.close();
    });
}

struct Forwarder<'a> {
    service: &'a Service,
    source: &'a Source<'a>,
    spool: &'a Spool,
    pending: Pending,
    backoff: Backoff,
    is_subscribed: bool,
    is_reconciled: bool,
    connections: u64,
}

impl Forwarder<'_> {
    async fn run(mut self) -> Result<(), Fault> {
        // It is better to know the session's old filters first, but an outage must not keep it away.
        let started_at = Instant::now();
        while self.source.earlier_filters.get().is_none() && started_at.elapsed() < PATIENCE / 2 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        while !self.service.is_stopping() {
            self.service.health.clear(Health::WORK);
            if let Err(fault) = self.run_connection().await {
                self.service.health.report(self.source.name, &fault);
                self.pending.disown();
                self.service.rest(self.backoff.next_delay()).await;
            }
        }
        // The broker will not send QoS 0 again.
        while let Ok(Some(durable)) = timeout(PATIENCE, self.pending.next_durable()).await {
            durable?;
        }
        Ok(())
    }

    async fn run_connection(&mut self) -> Result<(), Fault> {
        let stop = self.service.shutdown.requested.clone();
        let opening =
            Connection::open(self.source.broker, &self.source.client_id, Session::Persistent);
        let Some(mut link) = stop.run_until_cancelled(opening).await.transpose()? else {
            return Ok(());
        };
        self.subscribe(&mut link)?;
        self.take_packets(&mut link)?;

        let mut heartbeat = interval(Duration::from_secs(1));
        let period = self.service.config.alerts.tick.0;
        let mut ticks = interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let [mut heard_at, mut pinged_at] = [Instant::now(); 2];
        let mut since_rest = 0;
        loop {
            link.flush().await?;
            let has_room = self.pending.has_room();
            tokio::select! {
                biased;
                () = stop.cancelled() => return self.drain(link).await,
                Some(batch) = self.pending.next_durable() => batch?.acknowledge(&mut link)?,
                _ = heartbeat.tick() => {
                    self.service.health.clear(Health::WORK);
                    self.reconcile(&mut link)?;
                    if !has_room {
                        heard_at = Instant::now();
                    } else if heard_at.elapsed() > 3 * link.ping_interval() {
                        return Err(link.fault("it stopped answering"));
                    }
                    if pinged_at.elapsed() >= link.ping_interval() {
                        link.queue(if self.is_subscribed { Outgoing::Ping } else { Outgoing::Subscribe(&self.source.filters) })?;
                        (pinged_at, self.backoff) = (Instant::now(), Backoff::default());
                    }
                }
                _ = ticks.tick(), if has_room && self.is_subscribed => {
                    self.hand_on(vec![Arrival { tick: true, ..Arrival::default() }], Vec::new());
                }
                bytes = link.fill(), if has_room => {
                    let is_drained = bytes? < SURELY_DRAINED_BYTES;
                    heard_at = Instant::now();
                    since_rest += self.take_packets(&mut link)?;
                    if is_drained {
                        // An async sleep would still wake for every packet.
                        std::thread::sleep(pace::linger(std::mem::take(&mut since_rest), LONGEST_REST));
                    }
                }
            }
        }
    }

    /// On every connect, whatever CONNACK says: a broker can keep a session and lose its filters.
    fn subscribe(&mut self, link: &mut Connection) -> Result<(), Fault> {
        if let Some(seconds) = link.accepted.session_expiry.filter(|seconds| *seconds < u32::MAX) {
            tracing::warn!("{} keeps messages only through an outage of {seconds} s", link.address);
        }
        (self.is_subscribed, self.is_reconciled) = (false, false);
        self.connections += 1;
        link.queue(Outgoing::Subscribe(&self.source.filters))?;
        self.reconcile(link)
    }

    /// A session keeps old filters, and one that overlaps a new filter would double messages.
    fn reconcile(&mut self, link: &mut Connection) -> Result<(), Fault> {
        let Some(earlier) = self.source.earlier_filters.get().filter(|_| !self.is_reconciled)
        else {
            return Ok(());
        };
        self.is_reconciled = true;
        if (self.connections > 1 || !earlier.is_empty()) && !link.accepted.has_session {
            tracing::warn!("{} has lost the session, and any messages it held", link.address);
            self.service.metrics.mqtt_sessions_lost.add(1);
            self.source.sessions_lost.fetch_add(1, Relaxed);
        }
        let stale: Vec<_> =
            earlier.iter().filter(|it| !self.source.filters.contains(it)).cloned().collect();
        if stale.is_empty() { Ok(()) } else { link.queue(Outgoing::Unsubscribe(&stale)) }
    }

    /// Hands on the messages that have been read. Returns how many there were.
    fn take_packets(&mut self, link: &mut Connection) -> Result<usize, Fault> {
        let (mut arrivals, mut ids, mut count, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
        let takes_edges = self.source.broker.edges;
        let outcome = loop {
            match link.buffered() {
                Ok(Some(Incoming::Publish(publish)))
                    if takes_edges && edge::is_receipt(&publish) =>
                {
                    ids.push(publish.id)
                }
                Ok(Some(Incoming::Publish(publish))) => {
                    ids.push(publish.id);
                    if takes_edges && let Some((parcel, receipt)) = edge::unpack(&publish) {
                        count += parcel.messages();
                        self.hand_on(std::mem::take(&mut arrivals), Vec::new());
                        self.pending.push(
                            self.spool,
                            parcel,
                            std::mem::take(&mut ids),
                            Some(receipt),
                        );
                    } else {
                        if publish.id == 0 && !self.source.is_unprotected.load(Relaxed) {
                            self.note_protection(false, link);
                        }
                        (count, bytes) =
                            (count + 1, bytes + publish.topic.len() + publish.payload.len());
                        arrivals.push(arrival(publish));
                        if bytes >= PARCEL_BYTES {
                            bytes = 0;
                            self.hand_on(std::mem::take(&mut arrivals), std::mem::take(&mut ids));
                        }
                    }
                }
                Ok(Some(Incoming::Subscribed(grants))) => self.judge(&grants, link),
                Ok(Some(_)) => {}
                end => break end,
            }
        };
        self.service.metrics.note_received(count);
        self.hand_on(arrivals, ids);
        outcome.map(|_| count)
    }

    fn hand_on(&mut self, mut arrivals: Vec<Arrival>, ids: Vec<u16>) {
        if arrivals.is_empty() && ids.iter().all(|id| *id == 0) {
            return;
        }
        let stamps = clock::stamps(arrivals.len()).0..;
        arrivals.iter_mut().zip(stamps).for_each(|(arrival, at)| arrival.received_at = Time(at));
        let parcel = Parcel { ingress: self.source.client_id.as_str().into(), arrivals };
        self.pending.push(self.spool, parcel, ids, None);
    }

    fn judge(&mut self, grants: &[Result<u8, String>], link: &Connection) {
        match link.is_protected(&self.source.filters, grants) {
            Ok(is_protected) => {
                self.note_protection(is_protected && link.accepted.session_expiry != Some(0), link);
                tracing::info!("subscribed to {} with MQTT {}", link.address, link.version());
                self.service.health.clear(self.source.name);
                self.is_subscribed = true;
            }
            Err(refusal) => self.service.health.report(self.source.name, &refusal),
        }
    }

    /// A publisher's QoS 0 is as unprotected as a broker's. One such message shows it.
    fn note_protection(&self, is_protected: bool, link: &Connection) {
        let Source { name, is_unprotected, .. } = self.source;
        if !is_protected && !is_unprotected.swap(true, Relaxed) {
            tracing::warn!(
                "source {name} is unprotected: {} delivers at QoS 0 or keeps no session, so an outage loses messages",
                link.address
            );
        }
        self.service
            .metrics
            .mqtt_unprotected
            .set_for_broker(name, is_unprotected.load(Relaxed).into());
    }

    async fn drain(&mut self, mut link: Connection) -> Result<(), Fault> {
        while let Ok(Some(batch)) = timeout(PATIENCE, self.pending.next_durable()).await {
            batch?.acknowledge(&mut link)?;
        }
        self.pending = Pending::default();
        link.close().await
    }
}

fn arrival(Publish { topic, payload, id, duplicate, retained }: Publish) -> Arrival {
    Arrival { topic, payload, qos: (id != 0).into(), duplicate, retained, ..Arrival::default() }
}
