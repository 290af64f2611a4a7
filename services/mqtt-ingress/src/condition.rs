//! What may have been lost before Kafka, kept there for `culvert status`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use culvert_model::Fault;
use culvert_runtime::config::{Broker, MqttVersion};
use culvert_runtime::kafka::Cluster;
use culvert_runtime::mqtt::{Connection, Incoming, Outgoing, Session, Source};
use culvert_runtime::spool::Spool;
use culvert_runtime::{Service, clock};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const KEY: &str = "condition ";
const INTERVAL: Duration = Duration::from_secs(5);

const MOSQUITTO_DROPS: &str = "$SYS/broker/publish/messages/dropped";

/// Other brokers lack that topic, and some hang up on whoever asks for it.
const ASK_AGAIN_AFTER: Duration = Duration::from_mins(5);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub client_id: String,
    pub spooled: u64,
    pub dropped_by_spool: u64,
    /// For any of its clients, since it started.
    pub dropped_by_broker: Option<u64>,
    pub sessions_lost: u64,
    pub unprotected: bool,
}

impl Condition {
    /// As each ingress last reported it.
    pub fn of_all(cluster: &Cluster) -> Vec<Condition> {
        cluster.recall_all(KEY).iter().filter_map(|json| serde_json::from_str(json).ok()).collect()
    }
}

pub(crate) fn keep_reporting(
    service: &Service,
    cluster: &Cluster,
    source: &Source<'_>,
    spool: &Spool,
) -> Result<(), Fault> {
    let key = format!("{KEY}{} {}", source.name, source.client_id);
    let before: Condition =
        cluster.recall(&key).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let (drops, dropped_by_broker) = watch::channel(None);
    service.spawn(watch_drops(source.broker.clone(), drops));
    while !service.is_stopping() {
        let ((spooled, dropped), dropped_by_broker) =
            (spool.depth_and_dropped(), *dropped_by_broker.borrow());
        if let Some(count) = dropped_by_broker {
            service.metrics.broker_dropped.set_for_broker(source.name, count as i64);
        }
        let condition = serde_json::json!(Condition {
            client_id: source.client_id.clone(),
            spooled,
            dropped_by_spool: before.dropped_by_spool + dropped,
            dropped_by_broker,
            sessions_lost: before.sessions_lost + source.sessions_lost.load(Relaxed),
            unprotected: source.is_unprotected.load(Relaxed),
        })
        .to_string();
        if cluster.recall(&key).as_ref() != Some(&condition) {
            // The carrier reports an outage, and the next round tries again.
            _ = cluster.remember(&key, &condition);
        }
        service.block_on(service.rest(INTERVAL));
    }
    Ok(())
}

async fn watch_drops(broker: Broker, drops: watch::Sender<Option<u64>>) {
    // Under 3.1.1 a subscription always brings the retained count.
    let broker = Broker { version: Some(MqttVersion::V3), ..broker };
    loop {
        sleep(INTERVAL).await;
        _ = listen(&broker, &drops).await;
        if drops.borrow().is_none() {
            sleep(ASK_AGAIN_AFTER).await;
        }
    }
}

async fn listen(broker: &Broker, drops: &watch::Sender<Option<u64>>) -> Result<(), Fault> {
    let mut link =
        Connection::open(broker, &format!("culvert-{}", clock::stamp().0), Session::Clean).await?;
    link.queue(Outgoing::Subscribe(&[MOSQUITTO_DROPS.to_owned()]))?;
    loop {
        link.flush().await?;
        let round = link.ping_interval();
        let receive = async {
            loop {
                if let Incoming::Publish(publish) = link.receive().await? {
                    drops.send_replace(String::from_utf8_lossy(&publish.payload).parse().ok());
                    if publish.id != 0 {
                        link.queue(Outgoing::Ack(publish.id))?;
                    }
                }
            }
        };
        timeout(round, receive).await.unwrap_or(Ok::<_, Fault>(()))?;
        link.queue(Outgoing::Ping)?;
    }
}
