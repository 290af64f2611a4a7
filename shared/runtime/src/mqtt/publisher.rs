use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use culvert_model::{Fault, OrWait};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Connection, Incoming, Outgoing, Publish, Session};
use crate::config::Broker;

/// Enough in flight that the broker never waits, in writes large enough to cost little.
const WINDOW: u16 = 4_000;
const MESSAGES_PER_WRITE: u16 = 500;

const TIMEOUT: Duration = Duration::from_secs(30);

/// Publishes at QoS 1, in order, as fast as the broker acknowledges.
pub struct Publisher {
    link: Connection,
    last_id: u16,
    unacknowledged: VecDeque<Publish>,
    /// What the broker will never take. Closing fails unless these have been taken away.
    pub too_large: Vec<Publish>,
}

impl Publisher {
    pub async fn connect(broker: &Broker) -> Result<Publisher, Fault> {
        Connection::visit(broker).await.map(Publisher::on)
    }

    /// The broker drops any other connection with this id, and what it had yet to read from it.
    pub async fn take_over(broker: &Broker, client_id: &str) -> Result<Publisher, Fault> {
        Connection::open(broker, client_id, Session::Clean).await.map(Publisher::on)
    }

    fn on(link: Connection) -> Publisher {
        Publisher { link, last_id: 0, unacknowledged: VecDeque::new(), too_large: Vec::new() }
    }

    fn fits(&self, Publish { topic, payload, .. }: &Publish) -> bool {
        const HEADER_BYTES: usize = 10;
        let limit = self.link.accepted.max_packet_bytes.unwrap_or(1 << 28) as usize;
        topic.len() <= u16::MAX.into() && HEADER_BYTES + topic.len() + payload.len() <= limit
    }

    pub async fn publish(&mut self, topic: &str, payload: impl Into<Bytes>) -> Result<(), Fault> {
        let topic = Bytes::copy_from_slice(topic.as_bytes());
        self.send(Publish { topic, payload: payload.into(), ..Publish::default() }).await
    }

    pub async fn send(&mut self, publish: Publish) -> Result<(), Fault> {
        if !self.fits(&publish) {
            self.too_large.push(publish);
            return Ok(());
        }
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        let publish = Publish { id: self.last_id, ..publish };
        self.unacknowledged.push_back(publish.clone());
        self.link.queue(Outgoing::Publish(publish))?;
        let window = usize::from(self.link.accepted.window.unwrap_or(WINDOW).clamp(1, WINDOW));
        if self.last_id.is_multiple_of(MESSAGES_PER_WRITE) || self.unacknowledged.len() >= window {
            self.await_acks(window - 1).await?;
        }
        Ok(())
    }

    /// Returns when the broker has acknowledged everything.
    pub async fn settle(&mut self) -> Result<(), Fault> {
        self.await_acks(0).await
    }

    /// Waits, and keeps the connection alive meanwhile.
    pub async fn idle(&mut self, duration: Duration) -> Result<(), Fault> {
        self.settle().await?;
        let until = Instant::now() + duration;
        while timeout_at(until, sleep(self.link.ping_interval())).await.is_ok() {
            self.link.queue(Outgoing::Ping)?;
            self.link.flush().await?;
        }
        Ok(())
    }

    pub async fn close(mut self) -> Result<(), Fault> {
        self.settle().await?;
        if !self.too_large.is_empty() {
            return Err(self.link.fault("a message is larger than it takes"));
        }
        _ = self.link.close().await;
        Ok(())
    }

    /// After a fault: what must be sent again, oldest first.
    pub fn into_unacknowledged(self) -> VecDeque<Publish> {
        self.unacknowledged
    }

    async fn await_acks(&mut self, at_most: usize) -> Result<(), Fault> {
        self.link.flush().await?;
        while self.unacknowledged.len() > at_most {
            timeout(TIMEOUT, self.link.fill()).await.or_wait_for(&self.link.address)??;
            while let Some(packet) = self.link.buffered()? {
                if let Incoming::Ack(id) | Incoming::TooLarge(id) = packet
                    && let Some(place) = self.unacknowledged.iter().position(|sent| sent.id == id)
                {
                    let answered = self.unacknowledged.remove(place);
                    self.too_large
                        .extend(answered.filter(|_| matches!(packet, Incoming::TooLarge(_))));
                }
            }
        }
        Ok(())
    }
}
