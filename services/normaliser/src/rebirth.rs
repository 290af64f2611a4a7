//! Asks a Sparkplug node for its births again, where the route allows it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use culvert_decode::Route;
use culvert_decode::sparkplug::{self, OutOfStep};
use culvert_model::{Fault, Time};
use culvert_runtime::config::Broker;
use culvert_runtime::mqtt::{Connection, Outgoing, Publish};
use culvert_runtime::{Service, clock};
use tokio::sync::mpsc;

/// A node is asked no more often, and not at all about a message older than this, as in a replay.
const INTERVAL: Duration = Duration::from_secs(30);

const QUEUED_REQUESTS: usize = 1_000;

pub(crate) struct Rebirths {
    /// By broker.
    queues: HashMap<String, mpsc::Sender<String>>,
    asked: HashMap<String, Instant>,
    swept_at: Instant,
}

impl Rebirths {
    pub(crate) fn new(service: &Service) -> Rebirths {
        let allows = |name: &str| {
            service.config.routes.iter().any(|route| route.rebirth && route.broker == name)
        };
        let queues =
            (service.config.sources().filter(|(name, _)| allows(name))).map(|(name, broker)| {
                let (queue, requests) = mpsc::channel(QUEUED_REQUESTS);
                service.spawn(send_all(broker.clone(), requests));
                (name.to_owned(), queue)
            });
        Rebirths { queues: queues.collect(), asked: HashMap::new(), swept_at: Instant::now() }
    }

    /// At most once: a node that misses the request stays out of step, and is asked again.
    pub(crate) fn ask(&mut self, route: &Route, node: &OutOfStep, received_at: Time) {
        let Some(queue) = self.queues.get(&route.broker).filter(|_| route.rebirth) else { return };
        if self.swept_at.elapsed() > INTERVAL {
            self.asked.retain(|_, asked_at| asked_at.elapsed() < INTERVAL);
            self.swept_at = Instant::now();
        }
        let key = format!("{} {}", route.broker, node.command_topic);
        let is_due = self.asked.get(&key).is_none_or(|asked_at| asked_at.elapsed() >= INTERVAL);
        if is_due
            && clock::now().since(received_at) < INTERVAL
            && queue.try_send(node.command_topic.clone()).is_ok()
        {
            self.asked.insert(key, Instant::now());
        }
    }
}

async fn send_all(broker: Broker, mut requests: mpsc::Receiver<String>) {
    let mut topics = Vec::new();
    while requests.recv_many(&mut topics, QUEUED_REQUESTS).await > 0 {
        if let Err(fault) = send(&broker, std::mem::take(&mut topics)).await {
            tracing::warn!("could not ask for a rebirth: {fault}");
        }
    }
}

async fn send(broker: &Broker, topics: Vec<String>) -> Result<(), Fault> {
    let mut link = Connection::visit(broker).await?;
    for topic in topics {
        tracing::info!(topic, "asking for a rebirth");
        let payload = sparkplug::rebirth_request(clock::now()).into();
        link.queue(Outgoing::Publish(Publish {
            topic: topic.into(),
            payload,
            ..Publish::default()
        }))?;
    }
    link.close().await
}
