//! Publishing that outlasts the broker's restarts, and repeats only what had no acknowledgement.
//!
//! A process may lose its slot with part of a round still in hand. All that could read one slot
//! therefore share a client id, so that the broker drops the old holder when the new one connects.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use culvert_model::Fault;
use culvert_runtime::config::Broker;
use culvert_runtime::mqtt::{Publish, Publisher};
use culvert_runtime::telemetry::Health;
use culvert_runtime::{Backoff, Service};
use culvert_store::Slot;

/// An idle connection is closed before it would need a ping.
const IDLE: Duration = Duration::from_secs(5);

pub(crate) struct Sender<'a> {
    service: &'a Service,
    broker: &'a Broker,
    held: Slot<'a>,
    client_id: String,
    publisher: Option<Publisher>,
    unsent: VecDeque<Publish>,
    too_large: Vec<Publish>,
    settled_at: Instant,
}

impl<'a> Sender<'a> {
    pub(crate) async fn new(
        service: &'a Service,
        broker: &'a Broker,
        held: Slot<'a>,
    ) -> Result<Self, Fault> {
        Ok(Sender {
            service,
            broker,
            held,
            client_id: format!("culvert-{}", held.identity().await?),
            publisher: None,
            unsent: VecDeque::new(),
            too_large: Vec::new(),
            settled_at: Instant::now(),
        })
    }

    /// It fails only when the process is stopping, or has lost the slot.
    pub(crate) async fn send(&mut self, publish: Publish) -> Result<(), Fault> {
        self.unsent.push_back(publish);
        self.persist(false).await
    }

    /// Returns when the broker has answered for everything, with what was too large for it.
    pub(crate) async fn settle(&mut self) -> Result<Vec<Publish>, Fault> {
        self.persist(true).await?;
        self.settled_at = Instant::now();
        self.collect_too_large();
        Ok(std::mem::take(&mut self.too_large))
    }

    fn collect_too_large(&mut self) {
        self.too_large.extend(self.publisher.iter_mut().flat_map(|it| it.too_large.drain(..)));
    }

    pub(crate) async fn rest(&mut self) {
        if let Some(publisher) = self.publisher.take_if(|_| self.settled_at.elapsed() > IDLE) {
            _ = publisher.close().await;
        }
    }

    async fn persist(&mut self, settles: bool) -> Result<(), Fault> {
        let mut backoff = None;
        while let Err(fault) = self.attempt(settles).await? {
            if self.service.is_stopping() {
                return Err(fault);
            }
            self.service.health.report(Health::WORK, &fault);
            self.collect_too_large();
            let mut again =
                self.publisher.take().map(Publisher::into_unacknowledged).unwrap_or_default();
            again.append(&mut self.unsent);
            self.unsent = again;
            self.service.rest(backoff.get_or_insert_with(Backoff::default).next_delay()).await;
        }
        if backoff.is_some() {
            self.service.health.clear(Health::WORK);
        }
        Ok(())
    }

    /// The inner fault is the broker's, and worth another try.
    async fn attempt(&mut self, settles: bool) -> Result<Result<(), Fault>, Fault> {
        let mut is_first = self.publisher.is_none();
        let publisher = match &mut self.publisher {
            Some(publisher) => publisher,
            none => match Publisher::take_over(self.broker, &self.client_id).await {
                // Asked after connecting, so that any later holder connects later too.
                Ok(publisher) => self.held.confirm_held().await.map(|()| none.insert(publisher))?,
                Err(fault) => return Ok(Err(fault)),
            },
        };
        let sending = async {
            while let Some(publish) = self.unsent.pop_front() {
                publisher.send(publish).await?;
                // If the broker refuses this one, those behind it must not be repeated with every try.
                if std::mem::take(&mut is_first) {
                    publisher.settle().await?;
                }
            }
            if settles { publisher.settle().await } else { Ok(()) }
        };
        Ok(sending.await)
    }
}
