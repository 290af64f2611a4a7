use bytes::Bytes;
use culvert_model::Fault;
use culvert_runtime::config::{Broker, MqttVersion};
use culvert_runtime::mqtt::{Connection, Incoming, Outgoing, Publish, Session};

/// Enough in flight that the broker never waits, in writes large enough to cost little.
const WINDOW: usize = 4_000;
const MESSAGES_PER_WRITE: u16 = 500;

/// Publishes at QoS 1, as fast as the broker acknowledges.
pub struct Publisher {
    link: Connection,
    last_id: u16,
    unacknowledged: usize,
}

impl Publisher {
    pub async fn connect(broker: &Broker, client_id: &str) -> Result<Publisher, Fault> {
        // MQTT 5 would hold it to the broker's window, which is 20 on Mosquitto.
        let broker = Broker { version: Some(MqttVersion::V3), ..broker.clone() };
        let link = Connection::open(&broker, client_id, Session::Clean).await?;
        Ok(Publisher { link, last_id: 0, unacknowledged: 0 })
    }

    pub async fn publish(&mut self, topic: &str, payload: impl Into<Bytes>) -> Result<(), Fault> {
        let topic = Bytes::copy_from_slice(topic.as_bytes());
        self.send(Publish { topic, payload: payload.into(), ..Publish::default() }).await
    }

    pub async fn send(&mut self, publish: Publish) -> Result<(), Fault> {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.unacknowledged += 1;
        self.link.queue(Outgoing::Publish(Publish { id: self.last_id, ..publish }))?;
        if self.last_id.is_multiple_of(MESSAGES_PER_WRITE) {
            self.await_acks(WINDOW).await?;
        }
        Ok(())
    }

    /// Returns when the broker has acknowledged everything.
    pub async fn settle(&mut self) -> Result<(), Fault> {
        self.await_acks(0).await
    }

    /// Waits, and keeps the connection alive meanwhile.
    pub async fn idle(&mut self, duration: std::time::Duration) -> Result<(), Fault> {
        self.settle().await?;
        let until = tokio::time::Instant::now() + duration;
        while tokio::time::timeout_at(until, tokio::time::sleep(self.link.ping_interval()))
            .await
            .is_ok()
        {
            self.link.queue(Outgoing::Ping)?;
            self.link.flush().await?;
        }
        Ok(())
    }

    pub async fn close(mut self) -> Result<(), Fault> {
        self.settle().await?;
        self.link.close().await
    }

    async fn await_acks(&mut self, at_most: usize) -> Result<(), Fault> {
        self.link.flush().await?;
        while self.unacknowledged > at_most {
            if let Incoming::Ack(_) = self.link.receive().await? {
                self.unacknowledged -= 1;
            }
        }
        Ok(())
    }
}
