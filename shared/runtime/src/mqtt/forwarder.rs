//! The forwarder: take MQTT messages, hand them on, and acknowledge what is durable, in order.

use std::mem::{replace, take};
use std::time::Duration;

use culvert_model::{Arrival, Fault, OrWait, Parcel, Time};
use futures_util::FutureExt;
use tokio::time::{Instant, MissedTickBehavior, interval, interval_at, timeout};

use super::condition::watch_drops;
use super::edge::{self, FromEdge};
use super::pending::Pending;
use super::rest::Intake;
use super::skips::Skips;
use super::subscription::{OldFilters, Subscription};
use super::{Connection, Incoming, Publish, Session, Source};
use crate::service::Backoff;
use crate::spool::Spool;
use crate::telemetry::Health;
use crate::{Service, clock};

/// A larger read may have been a full TCP window, with the broker's short queue filling behind it.
const SURELY_DRAINED_BYTES: usize = 32 << 10;

/// A parcel is never split, and an edge's must fit a slow link.
const PARCEL_BYTES: usize = 32 << 10;

const PATIENCE: Duration = Duration::from_secs(5);

/// A replica that is leaving has had the whole backlog once this many pings in a row bring nothing else.
const QUIET_PINGS: u8 = 3;

/// Fills the spool from the broker while `carry` empties it, until the process stops or the
/// replica has left.
pub fn forward(
    service: &Service,
    source: &Source<'_>,
    spool: &Spool,
    carry: impl FnOnce() -> Result<(), Fault> + Send,
) {
    let span = &tracing::Span::current();
    service.spawn(watch_drops(source.broker.clone(), source.dropped_by_broker.clone()));
    std::thread::scope(|threads| {
        threads.spawn(|| span.in_scope(|| service.supervise(carry)));
        threads.spawn(|| span.in_scope(|| spool.keep_saving(service)));
        service.supervise(|| {
            let forwarder = Forwarder::new(service, source, spool);
            // A runtime of its own, so that nothing wakes while it rests between reads.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.or_wait_for("the operating system")?.block_on(forwarder.run())
        });
        spool.close();
    });
    // If this fails, the next start sends some again, which changes nothing.
    _ = spool.forget(service);
}

struct Forwarder<'a> {
    service: &'a Service,
    source: &'a Source<'a>,
    spool: &'a Spool,
    subscription: Subscription<'a>,
    pending: Pending,
    skips: Skips,
    backoff: Backoff,
    quiet_pings: u8,
}

impl<'a> Forwarder<'a> {
    fn new(service: &'a Service, source: &'a Source<'a>, spool: &'a Spool) -> Self {
        let subscription = Subscription::new(service, source);
        let (pending, skips, backoff, quiet_pings) = Default::default();
        Forwarder { service, source, spool, subscription, pending, skips, backoff, quiet_pings }
    }

    async fn run(mut self) -> Result<(), Fault> {
        // It is better to know the session's old filters first, but an outage must not keep it away.
        let started_at = Instant::now();
        while self.source.earlier_filters.get().is_none() && started_at.elapsed() < PATIENCE / 2 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let mut spent = None;
        while !self.service.is_stopping() {
            self.service.health.clear(Health::WORK);
            let outcome = self.run_connection(spent.take()).await;
            self.service.metrics.mqtt_connected.set_for_broker(self.source.name, 0);
            match outcome {
                Ok(None) => break,
                Ok(link) => spent = link,
                Err(fault) => {
                    self.service.health.report(self.source.name, &fault);
                    self.pending.disown();
                    self.service.rest(self.backoff.next_delay()).await;
                }
            }
        }
        // The broker will not send QoS 0 again.
        while let Ok(Some(durable)) = timeout(PATIENCE, self.pending.next_durable()).await {
            durable?;
        }
        if self.source.is_leaving && self.quiet_pings <= QUIET_PINGS {
            return Err(Fault::fatal(
                "this replica was stopped before it had handed over",
                "Run it again",
            ));
        }
        Ok(())
    }

    /// Gives its link back if another should follow. That one takes the session over from the
    /// `spent` one, since the broker would hold far less for a client that was away.
    async fn run_connection(
        &mut self,
        spent: Option<Connection>,
    ) -> Result<Option<Connection>, Fault> {
        let Forwarder { service, source, .. } = *self;
        let (stop, is_leaving) = (&service.shutdown.requested, source.is_leaving);
        let opening = Connection::open(source.broker, &source.client_id, Session::Persistent);
        let Some(mut link) = stop.run_until_cancelled(opening).await.transpose()? else {
            return Ok(None);
        };
        drop(spent);
        self.skips = Skips::new(*source.dropped_by_broker.lock());
        service.metrics.mqtt_connections.add(1);
        service.metrics.mqtt_connected.set_for_broker(source.name, 1);
        self.subscription.begin(&mut link)?;
        self.take_packets(&mut link)?;

        let (mut heartbeat, period) =
            (interval(Duration::from_secs(1)), service.config.alerts.tick.0);
        let mut ticks = interval_at(Instant::now() + period, period);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let [mut heard_at, mut pinged_at, mut rested_at] = [Instant::now(); 3];
        let mut intake = Intake::default();
        self.quiet_pings = 0;
        loop {
            link.flush().await?;
            let is_ending = self.skips.need_a_new_connection();
            if is_ending && self.pending.is_empty() {
                tracing::warn!(
                    "{} may have skipped messages; connecting again for them",
                    link.address
                );
                return match stop.run_until_cancelled(link.settle()).await {
                    Some(settled) => settled.map(|()| Some(link)),
                    None => link.close().await.map(|()| None),
                };
            }
            let has_room = self.pending.has_room() && !is_ending;
            tokio::select! {
                biased;
                () = stop.cancelled() => return self.drain(link).await.map(|()| None),
                Some(batch) = self.pending.next_durable() => {
                    batch?.acknowledge(&mut link)?;
                    // Those that were confirmed with it share its write.
                    while let Some(batch) = self.pending.next_durable().now_or_never().flatten() {
                        batch?.acknowledge(&mut link)?;
                    }
                }
                _ = heartbeat.tick() => {
                    service.health.clear(Health::WORK);
                    self.pending.window.end_second();
                    let dropped = *source.dropped_by_broker.lock();
                    if let Some(count) = dropped {
                        service.metrics.broker_dropped.set_for_broker(source.name, count as i64);
                    }
                    if has_room {
                        self.skips.end_second(dropped);
                    }
                    self.subscription.reconcile(&mut link)?;
                    let has_heard = link.has_heard();
                    if is_leaving && self.has_handed_over(has_heard) {
                        tracing::info!("{} has nothing more for this replica", link.address);
                        return self.drain(link).await.map(|()| None);
                    }
                    if has_heard || !has_room {
                        heard_at = Instant::now();
                    } else if heard_at.elapsed() > 3 * link.ping_interval() {
                        return Err(link.fault("it stopped answering"));
                    }
                    if is_leaving || pinged_at.elapsed() >= link.ping_interval() {
                        self.subscription.keep_alive(&mut link)?;
                        (pinged_at, self.backoff) = (Instant::now(), Backoff::default());
                    }
                }
                _ = ticks.tick(), if has_room && self.subscription.is_granted && !is_leaving => {
                    self.hand_on(vec![Arrival { tick: true, ..Arrival::default() }], Vec::new());
                }
                bytes = link.fill(), if has_room => {
                    let bytes = bytes?;
                    intake.bytes += bytes;
                    intake.messages += self.take_packets(&mut link)?;
                    if bytes < SURELY_DRAINED_BYTES {
                        let elapsed = replace(&mut rested_at, Instant::now()).elapsed();
                        let rest = take(&mut intake).rest(elapsed);
                        if !self.pending.may_hold_up_the_broker() {
                            // An async sleep would still wake for every packet.
                            std::thread::sleep(rest);
                        }
                    }
                }
            }
        }
    }

    fn has_handed_over(&mut self, has_heard: bool) -> bool {
        let is_empty = self.subscription.old_filters == OldFilters::Gone && self.spool.is_empty();
        self.quiet_pings = if is_empty { self.quiet_pings + u8::from(has_heard) } else { 0 };
        self.quiet_pings > QUIET_PINGS
    }

    /// Hands on the messages that have been read. Returns how many there were.
    fn take_packets(&mut self, link: &mut Connection) -> Result<usize, Fault> {
        let (mut arrivals, mut ids, mut count, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
        let (takes_edges, mut has_qos_0) = (self.source.broker.edges, false);
        let outcome = loop {
            let publish = match link.buffered() {
                Ok(Some(Incoming::Publish(publish))) => publish,
                Ok(Some(other)) => {
                    self.subscription.hear(other, link);
                    continue;
                }
                end => break end,
            };
            ids.push(publish.id);
            self.skips.note(&publish);
            match takes_edges.then(|| edge::unpack(&publish)).flatten() {
                Some(FromEdge::Parcel { parcel, receipt }) => {
                    count += parcel.messages();
                    self.hand_on(take(&mut arrivals), Vec::new());
                    self.pending.push(self.spool, parcel, take(&mut ids), Some(receipt));
                }
                Some(FromEdge::Condition(condition)) => self.source.note_edge(condition),
                Some(FromEdge::OwnReceipt) => {}
                None => {
                    has_qos_0 |= publish.id == 0;
                    (count, bytes) =
                        (count + 1, bytes + publish.topic.len() + publish.payload.len());
                    arrivals.push(arrival(publish));
                    if bytes >= PARCEL_BYTES {
                        bytes = 0;
                        self.hand_on(take(&mut arrivals), take(&mut ids));
                    }
                }
            }
        };
        if has_qos_0 {
            self.subscription.note_protection(false, link);
        }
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
        self.quiet_pings = 0;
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
