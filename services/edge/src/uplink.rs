//! One connection to the central broker. When it ends, all that has no receipt is sent again.

use std::collections::VecDeque;
use std::time::Duration;

use culvert_model::{Fault, OrWait, Parcel, avro};
use culvert_runtime::Service;
use culvert_runtime::config::Edge;
use culvert_runtime::kafka::Confirmation;
use culvert_runtime::mqtt::{Condition, Connection, Incoming, Outgoing, Publish, Session, edge};
use culvert_runtime::spool::Onward;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, interval};

const RECEIPT_TIMEOUT: Duration = Duration::from_secs(20);

/// A report that ingress missed is made good after this.
const REPORT_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) struct Uplink<'a> {
    loads: mpsc::Sender<(Parcel, Outcome)>,
    condition: &'a dyn Fn() -> Condition,
    reported: watch::Sender<Condition>,
}

type Outcome = oneshot::Sender<Result<(), Fault>>;

impl<'a> Uplink<'a> {
    pub(crate) fn open(
        service: &Service,
        settings: &Edge,
        condition: &'a dyn Fn() -> Condition,
    ) -> Result<Self, Fault> {
        let client_id = settings.upstream.client_id.clone().unwrap_or_else(|| settings.client_id());
        let mut link =
            service.block_on(Connection::open(&settings.upstream, &client_id, Session::Clean))?;
        link.queue(Outgoing::Subscribe(&[edge::receipts_topic(&settings.id)]))?;
        let (loads, queued) = mpsc::channel(Self::LOADS_IN_FLIGHT);
        let (reported, to_report) = watch::channel(condition());
        let mut exchange = Exchange {
            link,
            to_report,
            topic: edge::parcels_topic(&settings.id),
            queued,
            awaited: VecDeque::new(),
            progress_at: Instant::now(),
            last_report: Condition::default(),
            reported_at: Instant::now(),
        };
        service.spawn(async move {
            if let Err(fault) = exchange.run().await {
                for (_, outcome) in exchange.awaited {
                    _ = outcome.send(Err(fault.clone()));
                }
            }
        });
        Ok(Uplink { loads, condition, reported })
    }
}

impl Onward for Uplink<'_> {
    const NAME: &'static str = "central ingress";
    /// Small enough for a mobile link to carry within the timeouts.
    const LOAD_BYTES: usize = 32 << 10;
    const LOADS_IN_FLIGHT: usize = 16;

    fn send(&mut self, load: &[&Parcel]) -> Result<Confirmation, Fault> {
        let arrivals = load.iter().flat_map(|parcel| parcel.arrivals.iter().cloned()).collect();
        let (outcome, receipt) = oneshot::channel();
        _ = self.loads.try_send((Parcel { arrivals, ..Parcel::default() }, outcome));
        Ok(Box::pin(async { receipt.await.or_wait_for("the central broker")? }))
    }

    fn attend(&mut self) {
        self.reported.send_replace((self.condition)());
    }
}

struct Exchange {
    link: Connection,
    topic: String,
    to_report: watch::Receiver<Condition>,
    queued: mpsc::Receiver<(Parcel, Outcome)>,
    /// By the text of the receipt.
    awaited: VecDeque<(String, Outcome)>,
    /// When a receipt last came, or none was awaited.
    progress_at: Instant,
    last_report: Condition,
    reported_at: Instant,
}

impl Exchange {
    async fn run(&mut self) -> Result<(), Fault> {
        let mut pings = interval(self.link.ping_interval().min(RECEIPT_TIMEOUT / 4));
        loop {
            self.link.flush().await?;
            if self.awaited.is_empty() {
                self.progress_at = Instant::now();
            }
            tokio::select! {
                load = self.queued.recv() => {
                    let Some((parcel, outcome)) = load else { return Ok(()) };
                    self.send(&parcel, outcome)?;
                }
                packet = self.link.receive() => self.hear(packet?),
                _ = pings.tick() => self.keep_alive()?,
            }
        }
    }

    fn send(&mut self, parcel: &Parcel, outcome: Outcome) -> Result<(), Fault> {
        let mut payload = Vec::new();
        avro::encode(parcel, None, &mut payload);
        self.publish(payload)?;
        self.awaited.push_back((edge::receipt(parcel), outcome));
        Ok(())
    }

    fn hear(&mut self, packet: Incoming) {
        if let Incoming::Publish(receipt) = packet
            && let Some(index) = self.awaited.iter().position(|(text, _)| receipt.payload == *text)
            && let Some((_, outcome)) = self.awaited.remove(index)
        {
            _ = outcome.send(Ok(()));
            self.progress_at = Instant::now();
        }
    }

    fn keep_alive(&mut self) -> Result<(), Fault> {
        if self.progress_at.elapsed() > RECEIPT_TIMEOUT {
            let hint = "is central ingress running, with `edges = true`?";
            return Err(Fault::waiting_for("a receipt", hint));
        }
        self.link.queue(Outgoing::Ping)?;
        let condition = self.to_report.borrow().clone();
        if condition != self.last_report || self.reported_at.elapsed() > REPORT_INTERVAL {
            self.publish(serde_json::json!(condition).to_string().into())?;
            (self.last_report, self.reported_at) = (condition, Instant::now());
        }
        Ok(())
    }

    fn publish(&mut self, payload: Vec<u8>) -> Result<(), Fault> {
        // At QoS 0, so that the broker does not queue every attempt while ingress is away.
        let (topic, payload) = (self.topic.clone().into(), payload.into());
        self.link.queue(Outgoing::Publish(Publish { topic, payload, ..Publish::default() }))
    }
}
