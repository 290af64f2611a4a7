use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use culvert_model::{Fault, OrWait};
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::address::{Address, Stream};
use super::wire::{self, Accepted, Incoming, KEEP_ALIVE_SECONDS, Outgoing};
use crate::clock;
use crate::config::{Broker, MqttVersion};

const CLOSED: &str = "it closed the connection";
const TIMEOUT: Duration = Duration::from_secs(10);
/// Mosquitto is slow to take acknowledgements while it holds skipped messages.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);
const PING_AGAIN_AFTER: Duration = Duration::from_millis(50);
const READ_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Session {
    /// The broker queues for this client id while it is away.
    Persistent,
    Clean,
}

/// One network connection. Packet ids mean nothing on another, so it is never reopened.
pub struct Connection {
    pub(super) address: Address,
    pub(super) accepted: Accepted,
    stream: Box<dyn Stream>,
    version: MqttVersion,
    /// Set by every byte, also of a WebSocket frame that is not whole yet.
    has_heard: Arc<AtomicBool>,
    inbox: BytesMut,
    outbox: BytesMut,
    pings: u64,
    pongs: u64,
}

impl Connection {
    pub async fn open(
        broker: &Broker,
        client_id: &str,
        session: Session,
    ) -> Result<Connection, Fault> {
        let attempt = async |version| {
            Connection::dial(broker, version).await?.greet(broker, client_id, session).await
        };
        if let Some(version) = broker.version {
            return attempt(version).await;
        }
        // A broker that knows only 3.1.1 says so, or hangs up. So does one that is restarting, once.
        let is_cause = |greeted: &Result<Connection, Fault>, expected| match greeted {
            Err(Fault::Transient { cause, .. }) => cause == expected,
            _ => false,
        };
        let mut greeted = attempt(MqttVersion::V5).await;
        if is_cause(&greeted, CLOSED) {
            attempt(MqttVersion::V3).await?.close().await?;
            greeted = attempt(MqttVersion::V5).await;
        }
        if is_cause(&greeted, CLOSED) || is_cause(&greeted, wire::ONLY_V3) {
            return attempt(MqttVersion::V3).await;
        }
        greeted
    }

    /// Under an id of its own, so that it disturbs no session and leaves none.
    pub async fn visit(broker: &Broker) -> Result<Connection, Fault> {
        Connection::open(broker, &format!("culvert-{}", clock::stamp().0), Session::Clean).await
    }

    async fn dial(broker: &Broker, version: MqttVersion) -> Result<Connection, Fault> {
        let address =
            Address::parse(&broker.url).map_err(|cause| Fault::fatal(cause, "Correct it"))?;
        let has_heard = Arc::<AtomicBool>::default();
        let stream = timeout(TIMEOUT, address.connect(broker, has_heard.clone()))
            .await
            .or_wait_for(&address)??;
        let (accepted, inbox, outbox, pings, pongs) = Default::default();
        Ok(Connection {
            address,
            accepted,
            stream,
            version,
            has_heard,
            inbox,
            outbox,
            pings,
            pongs,
        })
    }

    async fn greet(
        mut self,
        broker: &Broker,
        client_id: &str,
        session: Session,
    ) -> Result<Connection, Fault> {
        let username = &broker.username.clone().unwrap_or(self.address.username.clone());
        let password = &broker.password.clone().unwrap_or(self.address.password.clone());
        self.queue(Outgoing::Connect {
            client_id,
            username,
            password,
            is_persistent: session == Session::Persistent,
        })?;
        // A broker that refuses a certificate hangs up, and says why only in what is left to read.
        _ = self.flush().await;
        match timeout(TIMEOUT, self.receive()).await.or_wait_for(&self.address)?? {
            Incoming::Connected(accepted) => Ok(Connection { accepted, ..self }),
            _ => Err(self.fault("it did not answer CONNECT with CONNACK")),
        }
    }

    pub(crate) fn version(&self) -> &'static str {
        if self.version == MqttVersion::V5 { "5" } else { "3.1.1" }
    }

    /// Whether the broker granted QoS 1 for every filter. Fails if it refused one.
    pub(crate) fn is_protected(
        &self,
        filters: &[String],
        grants: &[Result<u8, String>],
    ) -> Result<bool, Fault> {
        filters.iter().zip(grants).try_fold(true, |is_protected, (filter, grant)| match grant {
            Ok(qos) => Ok(is_protected && *qos > 0),
            Err(reason) => {
                Err(self.fault(format_args!("it refused the filter {filter}: {reason}")))
            }
        })
    }

    pub(super) fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::waiting_for(&self.address, cause)
    }

    /// Whether anything has come since this was last asked.
    pub(super) fn has_heard(&self) -> bool {
        self.has_heard.swap(false, Relaxed)
    }

    pub fn ping_interval(&self) -> Duration {
        let seconds = self.accepted.keep_alive.filter(|seconds| *seconds > 0);
        Duration::from_secs(seconds.unwrap_or(KEEP_ALIVE_SECONDS).into()) / 3
    }

    /// Reads what the socket has, and returns how many bytes that was. Safe to cancel.
    pub async fn fill(&mut self) -> Result<usize, Fault> {
        if self.inbox.is_empty() && self.inbox.try_reclaim(8 * READ_BYTES) {
            // A huge message has passed; give its buffer back.
            self.inbox = BytesMut::new();
        }
        // Messages on their way still hold the buffer, so each reserve is a new one.
        if self.inbox.capacity() - self.inbox.len() < READ_BYTES / 4 {
            self.inbox.reserve(READ_BYTES);
        }
        let mut count = match self.stream.read_buf(&mut self.inbox).await {
            Ok(0) => Err(self.fault(CLOSED)),
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => {
                Err(self.fault(CLOSED))
            }
            count => count.or_wait_for(&self.address),
        }?;
        while self.address.is_layered()
            && count < READ_BYTES
            && let Some(Ok(more @ 1..)) = self.stream.read_buf(&mut self.inbox).now_or_never()
        {
            count += more;
        }
        Ok(count)
    }

    /// The next packet among those already read.
    pub fn buffered(&mut self) -> Result<Option<Incoming>, Fault> {
        let packet = wire::read(self.version, &mut self.inbox);
        self.pongs += u64::from(matches!(packet, Ok(Some(Incoming::Pong))));
        packet.map_err(|cause| self.fault(cause))
    }

    pub async fn receive(&mut self) -> Result<Incoming, Fault> {
        loop {
            if let Some(packet) = self.buffered()? {
                return Ok(packet);
            }
            self.fill().await?;
        }
    }

    pub fn queue(&mut self, packet: Outgoing<'_>) -> Result<(), Fault> {
        self.pings += u64::from(matches!(packet, Outgoing::Ping));
        wire::write(self.version, packet, &mut self.outbox).map_err(|cause| self.fault(cause))
    }

    /// Sends all that is queued, in one write.
    pub async fn flush(&mut self) -> Result<(), Fault> {
        if self.outbox.is_empty() {
            return Ok(());
        }
        let written = timeout(TIMEOUT, async {
            self.stream.write_all_buf(&mut self.outbox).await?;
            self.stream.flush().await
        });
        written.await.or_wait_for(&self.address)?.or_wait_for(&self.address)
    }

    /// Waits until the broker has read all that was sent, and ignores what comes meanwhile.
    pub(super) async fn settle(&mut self) -> Result<(), Fault> {
        // Answers are all alike, and those to earlier pings say nothing of what followed them.
        let (started_at, earlier_pings) = (Instant::now(), self.pings);
        while started_at.elapsed() < SETTLE_TIMEOUT {
            self.queue(Outgoing::Ping)?;
            self.flush().await?;
            let answer = async {
                while self.pongs <= earlier_pings {
                    self.receive().await?;
                }
                Ok(())
            };
            // The answer may be skipped like any other packet.
            if let Ok(answered) = timeout(PING_AGAIN_AFTER, answer).await {
                return answered;
            }
        }
        Err(self.fault("it stopped answering"))
    }

    pub async fn close(mut self) -> Result<(), Fault> {
        self.queue(Outgoing::Disconnect)?;
        self.flush().await?;
        // Closing with bytes unread resets the connection, and the broker would lose the last acks.
        _ = timeout(TIMEOUT / 5, tokio::io::copy(&mut self.stream, &mut tokio::io::sink())).await;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn the_answer_to_an_earlier_ping_settles_nothing() {
        const PONG: [u8; 2] = [0xD0, 0];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("mqtt://{}", listener.local_addr().unwrap());
        let broker = Broker { url, ..Broker::default() };
        for version in [MqttVersion::V3, MqttVersion::V5] {
            let mut link = Connection::dial(&broker, version).await.unwrap();
            let (mut socket, _) = listener.accept().await.unwrap();
            link.queue(Outgoing::Ping).unwrap();
            link.queue(Outgoing::Ack(1)).unwrap();
            socket.write_all(&PONG).await.unwrap();

            let mut settling = std::pin::pin!(link.settle());
            assert!(timeout(4 * PING_AGAIN_AFTER, &mut settling).await.is_err());
            socket.write_all(&PONG).await.unwrap();
            settling.await.unwrap();
        }
    }
}
