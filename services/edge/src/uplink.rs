//! One connection to the central broker. When it ends, all that has no receipt is sent again.

use std::collections::VecDeque;
use std::time::Duration;

use culvert_model::{Fault, OrWait, Parcel, avro};
use culvert_runtime::Service;
use culvert_runtime::config::Edge;
use culvert_runtime::kafka::Confirmation;
use culvert_runtime::mqtt::{Connection, Incoming, Outgoing, Publish, Session, edge};
use culvert_runtime::spool::{LOADS_IN_FLIGHT, Onward};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, interval};

const RECEIPT_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Uplink {
    loads: mpsc::Sender<(Parcel, Outcome)>,
}

type Outcome = oneshot::Sender<Result<(), Fault>>;

impl Uplink {
    pub(crate) fn open(service: &Service, settings: &Edge) -> Result<Uplink, Fault> {
        let client_id = settings.upstream.client_id.clone().unwrap_or_else(|| settings.client_id());
        let mut link =
            service.block_on(Connection::open(&settings.upstream, &client_id, Session::Clean))?;
        link.queue(Outgoing::Subscribe(&[edge::receipts_topic(&settings.id)]))?;
        let (loads, queued) = mpsc::channel(LOADS_IN_FLIGHT);
        let mut exchange = Exchange {
            link,
            topic: edge::parcels_topic(&settings.id),
            queued,
            awaited: VecDeque::new(),
        };
        service.spawn(async move {
            if let Err(fault) = exchange.run().await {
                exchange
                    .awaited
                    .into_iter()
                    .for_each(|(_, outcome)| _ = outcome.send(Err(fault.clone())));
            }
        });
        Ok(Uplink { loads })
    }
}

impl Onward for Uplink {
    const NAME: &str = "central ingress";
    /// Small enough for a mobile link to carry within the timeouts.
    const LOAD_BYTES: usize = 32 << 10;

    fn send(&mut self, load: &[&Parcel]) -> Result<Confirmation, Fault> {
        let arrivals = load.iter().flat_map(|parcel| parcel.arrivals.iter().cloned()).collect();
        let (outcome, receipt) = oneshot::channel();
        _ = self.loads.try_send((Parcel { arrivals, ..Parcel::default() }, outcome));
        Ok(Box::pin(async { receipt.await.or_wait_for("the central broker")? }))
    }
}

struct Exchange {
    link: Connection,
    topic: String,
    queued: mpsc::Receiver<(Parcel, Outcome)>,
    /// By the text of the receipt.
    awaited: VecDeque<(String, Outcome)>,
}

impl Exchange {
    async fn run(&mut self) -> Result<(), Fault> {
        let (mut pings, mut progress_at) =
            (interval(self.link.ping_interval().min(RECEIPT_TIMEOUT / 4)), Instant::now());
        loop {
            self.link.flush().await?;
            if self.awaited.is_empty() {
                progress_at = Instant::now();
            }
            tokio::select! {
                load = self.queued.recv() => {
                    let Some((parcel, outcome)) = load else { return Ok(()) };
                    self.publish(&parcel)?;
                    self.awaited.push_back((edge::receipt(&parcel), outcome));
                }
                packet = self.link.receive() => {
                    if let Incoming::Publish(receipt) = packet?
                        && let Some(index) = self.awaited.iter().position(|(text, _)| receipt.payload == *text)
                        && let Some((_, outcome)) = self.awaited.remove(index)
                    {
                        _ = outcome.send(Ok(()));
                        progress_at = Instant::now();
                    }
                }
                _ = pings.tick() => {
                    if progress_at.elapsed() > RECEIPT_TIMEOUT {
                        return Err(Fault::waiting_for("a receipt", "is central ingress running, with `edges = true`?"));
                    }
                    self.link.queue(Outgoing::Ping)?;
                }
            }
        }
    }

    fn publish(&mut self, parcel: &Parcel) -> Result<(), Fault> {
        let mut payload = Vec::new();
        avro::encode(parcel, None, &mut payload);
        // At QoS 0, so that the broker does not queue every attempt while ingress is away.
        let (topic, payload) = (self.topic.clone().into(), payload.into());
        self.link.queue(Outgoing::Publish(Publish { topic, payload, ..Publish::default() }))
    }
}
