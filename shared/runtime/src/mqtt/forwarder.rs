//! The forwarder: take MQTT messages, hand them on, and acknowledge what is confirmed, in order.

use std::collections::VecDeque;
use std::time::Duration;

use culvert_model::{Fault, OrWait, Time};
use tokio::time::{Instant, MissedTickBehavior, interval, interval_at, timeout};

use super::connection::READ_BYTES;
use super::{Connection, Incoming, Outgoing, Publish, Session};
use crate::config::Broker;
use crate::kafka::Confirmation;
use crate::service::Backoff;
use crate::telemetry::Health;
use crate::{Service, clock, pace};

/// Past either of these the socket is not read. A broker may overrun its window, and QoS 0 has none.
const MOST_PENDING_BYTES: usize = 32 << 20;
const MOST_PENDING_MESSAGES: usize = 100_000;

/// Short enough that a burst fits in the socket's buffers meanwhile.
const LONGEST_REST: Duration = Duration::from_millis(25);

const PATIENCE: Duration = Duration::from_secs(5);

/// A broker, and what to take from it.
pub struct Source<'a> {
    pub name: &'a str,
    pub broker: &'a Broker,
    pub client_id: String,
    pub filters: Vec<String>,
    /// Filters that the session may still hold from an earlier configuration.
    pub stale_filters: Vec<String>,
    pub expects_session: bool,
}

pub struct Arrival {
    pub publish: Publish,
    pub received_at: Time,
}

pub enum Cargo<'a> {
    Messages(&'a [Arrival]),
    /// The broker is being listened to, and all that it sent before this has been handed on.
    Tick(Time),
}

/// Reconnects until the process stops. It fails only when `deliver` or a confirmation does.
/// It takes the whole thread, so that nothing wakes while it rests between reads.
pub fn forward(
    service: &Service,
    source: &mut Source<'_>,
    deliver: impl FnMut(Cargo<'_>) -> Result<Confirmation, Fault>,
) -> Result<(), Fault> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.or_wait_for("the operating system")?.block_on(reconnect(service, source, deliver))
}

async fn reconnect(
    service: &Service,
    source: &mut Source<'_>,
    deliver: impl FnMut(Cargo<'_>) -> Result<Confirmation, Fault>,
) -> Result<(), Fault> {
    let (pending, backoff) = Default::default();
    let mut forwarder = Forwarder {
        service,
        source,
        deliver,
        pending,
        backoff,
        is_subscribed: false,
        is_unprotected: false,
    };

    while !service.is_stopping() {
        service.health.clear(Health::WORK);
        match forwarder.run_connection().await {
            Ok(()) => {}
            Err(Failed::Onward(fault)) => return Err(fault),
            Err(Failed::Link(fault)) => {
                service.health.report(forwarder.source.name, &fault);
                forwarder.pending.disown();
                service.rest(forwarder.backoff.next_delay()).await;
            }
        }
    }
    // The broker will not send QoS 0 again.
    while let Ok(Some(confirmed)) = timeout(PATIENCE, forwarder.pending.next_confirmed()).await {
        confirmed?;
    }
    Ok(())
}

enum Failed {
    Link(Fault),
    Onward(Fault),
}

impl From<Fault> for Failed {
    fn from(fault: Fault) -> Failed {
        Failed::Link(fault)
    }
}

struct Forwarder<'a, 's, D> {
    service: &'a Service,
    source: &'a mut Source<'s>,
    deliver: D,
    pending: Pending,
    backoff: Backoff,
    is_subscribed: bool,
    is_unprotected: bool,
}

impl<D: FnMut(Cargo<'_>) -> Result<Confirmation, Fault>> Forwarder<'_, '_, D> {
    async fn run_connection(&mut self) -> Result<(), Failed> {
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
        loop {
            link.flush().await?;
            let has_room = self.pending.has_room();
            tokio::select! {
                biased;
                () = stop.cancelled() => return self.drain(link).await,
                Some(batch) = self.pending.next_confirmed() => self.acknowledge(batch, &mut link)?,
                _ = heartbeat.tick() => {
                    self.report_progress();
                    if !has_room {
                        heard_at = Instant::now();
                    } else if heard_at.elapsed() > 3 * link.ping_interval() {
                        return Err(link.fault("it stopped answering").into());
                    }
                    if pinged_at.elapsed() >= link.ping_interval() {
                        link.queue(if self.is_subscribed { Outgoing::Ping } else { Outgoing::Subscribe(&self.source.filters) })?;
                        (pinged_at, self.backoff) = (Instant::now(), Backoff::default());
                    }
                }
                _ = ticks.tick(), if has_room && self.is_subscribed => {
                    let confirmation = (self.deliver)(Cargo::Tick(clock::stamp())).map_err(Failed::Onward)?;
                    self.pending.push(&[], confirmation);
                }
                bytes = link.fill(), if has_room => {
                    let is_drained = bytes? < READ_BYTES;
                    heard_at = Instant::now();
                    let messages = self.take_packets(&mut link)?;
                    if is_drained {
                        // An async sleep would still wake for every packet.
                        std::thread::sleep(pace::linger(messages, LONGEST_REST));
                    }
                }
            }
        }
    }

    /// On every connect, whatever CONNACK says: a broker can keep a session and lose its filters.
    fn subscribe(&mut self, link: &mut Connection) -> Result<(), Fault> {
        if std::mem::replace(&mut self.source.expects_session, true) && !link.accepted.has_session {
            tracing::warn!("{} has lost the session, and any messages it held", link.address);
            self.service.metrics.mqtt_sessions_lost.add(1);
        }
        if let Some(seconds) = link.accepted.session_expiry.filter(|seconds| *seconds < u32::MAX) {
            tracing::warn!("{} keeps messages only through an outage of {seconds} s", link.address);
        }
        self.is_subscribed = false;
        link.queue(Outgoing::Subscribe(&self.source.filters))?;
        if !self.source.stale_filters.is_empty() {
            link.queue(Outgoing::Unsubscribe(&self.source.stale_filters))?;
        }
        Ok(())
    }

    /// Hands on the messages that have been read. Returns how many there were.
    fn take_packets(&mut self, link: &mut Connection) -> Result<usize, Failed> {
        let mut publishes = Vec::new();
        let outcome = loop {
            match link.buffered() {
                Ok(Some(Incoming::Publish(publish))) => publishes.push(publish),
                Ok(Some(Incoming::Subscribed(grants))) => self.judge(&grants, link),
                Ok(Some(_)) => {}
                end => break end,
            }
        };
        if !self.is_unprotected && publishes.iter().any(|publish| publish.id == 0) {
            self.note_protection(false, link);
        }
        let count = publishes.len();
        if count > 0 {
            let stamps = (clock::stamps(count).0..).map(Time);
            let arrivals: Vec<_> = (publishes.into_iter().zip(stamps))
                .map(|(publish, received_at)| Arrival { publish, received_at })
                .collect();
            self.service.metrics.note_received(count);
            let confirmation =
                (self.deliver)(Cargo::Messages(&arrivals)).map_err(Failed::Onward)?;
            self.pending.push(&arrivals, confirmation);
        }
        Ok(outcome.map(|_| count)?)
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
    fn note_protection(&mut self, is_protected: bool, link: &Connection) {
        if !is_protected && !std::mem::replace(&mut self.is_unprotected, true) {
            let (name, broker) = (self.source.name, &link.address);
            tracing::warn!(
                "source {name} is unprotected: {broker} delivers at QoS 0 or keeps no session, so an outage loses messages"
            );
        }
        self.service
            .metrics
            .mqtt_unprotected
            .set_for_broker(self.source.name, self.is_unprotected.into());
    }

    fn acknowledge(
        &self,
        batch: Result<Batch, Fault>,
        link: &mut Connection,
    ) -> Result<(), Failed> {
        let batch = batch.map_err(Failed::Onward)?;
        self.service.metrics.written.add(batch.messages);
        self.service.metrics.note_write(batch.sent_at.elapsed());
        Ok(batch.ids.into_iter().try_for_each(|id| link.queue(Outgoing::Ack(id)))?)
    }

    /// An outage gives no delivery error, so it shows only as a batch that stays unconfirmed.
    fn report_progress(&self) {
        let (health, concern) = (&self.service.health, format!("{} onward", self.source.name));
        health.clear(Health::WORK);
        match self.pending.batches.front() {
            Some(oldest) if oldest.sent_at.elapsed() > PATIENCE => {
                health.wait(&concern, "waiting for Kafka to confirm messages".to_owned());
            }
            _ => health.clear(&concern),
        }
    }

    async fn drain(&mut self, mut link: Connection) -> Result<(), Failed> {
        while let Ok(Some(batch)) = timeout(PATIENCE, self.pending.next_confirmed()).await {
            self.acknowledge(batch, &mut link)?;
        }
        self.pending = Pending::default();
        Ok(link.close().await?)
    }
}

/// What has been handed on and not yet confirmed, oldest first.
#[derive(Default)]
struct Pending {
    batches: VecDeque<Batch>,
    messages: usize,
    bytes: usize,
}

struct Batch {
    confirmation: Confirmation,
    ids: Vec<u16>,
    messages: usize,
    bytes: usize,
    sent_at: Instant,
}

impl Pending {
    fn has_room(&self) -> bool {
        self.bytes < MOST_PENDING_BYTES && self.messages < MOST_PENDING_MESSAGES
    }

    fn push(&mut self, arrivals: &[Arrival], confirmation: Confirmation) {
        let publishes = || arrivals.iter().map(|arrival| &arrival.publish);
        let ids = publishes().map(|publish| publish.id).filter(|id| *id != 0).collect();
        let bytes = publishes().map(|publish| publish.topic.len() + publish.payload.len()).sum();
        let messages = arrivals.len();
        (self.messages, self.bytes) = (self.messages + messages, self.bytes + bytes);
        self.batches.push_back(Batch {
            confirmation,
            ids,
            messages,
            bytes,
            sent_at: Instant::now(),
        });
    }

    /// Only ever the oldest, so that acknowledgements keep their order. Safe to cancel.
    async fn next_confirmed(&mut self) -> Option<Result<Batch, Fault>> {
        let outcome = (&mut self.batches.front_mut()?.confirmation).await;
        let batch = self.batches.pop_front()?;
        (self.messages, self.bytes) = (self.messages - batch.messages, self.bytes - batch.bytes);
        Some(outcome.map(|()| batch))
    }

    /// Forgets the packet ids of a dead connection: on the next they name other messages.
    fn disown(&mut self) {
        self.batches.iter_mut().for_each(|batch| batch.ids.clear());
    }
}
