//! What may have been lost before Kafka.

use std::sync::Arc;
use std::time::Duration;

use culvert_model::Fault;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::{Connection, Incoming, Outgoing};
use crate::config::{Broker, MqttVersion};
use crate::kafka::Cluster;

const MOSQUITTO_DROPS: &str = "$SYS/broker/publish/messages/dropped";

const ASK_AFTER: Duration = Duration::from_secs(5);

/// Other brokers lack that topic, and some hang up on whoever asks for it.
const ASK_AGAIN_AFTER: Duration = Duration::from_mins(5);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub client_id: String,
    pub spooled: u64,
    pub dropped_by_spool: u64,
    pub damaged_spools: usize,
    /// For any of its clients, since it started.
    pub dropped_by_broker: Option<u64>,
    pub sessions_lost: u64,
    pub unprotected: bool,
}

impl Condition {
    /// Begins its keys in the layout topic.
    pub const KEY: &str = "condition ";

    /// As each ingress and edge last reported it.
    pub fn of_all(cluster: &Cluster) -> Vec<Condition> {
        let reports = cluster.recall_all(Condition::KEY).into_iter();
        reports.filter_map(|(_, json)| serde_json::from_str(&json).ok()).collect()
    }
}

pub(super) async fn watch_drops(broker: Broker, drops: Arc<Mutex<Option<u64>>>) {
    // Under 3.1.1 a subscription always brings the retained count.
    let broker = Broker { version: Some(MqttVersion::V3), ..broker };
    loop {
        sleep(ASK_AFTER).await;
        _ = listen(&broker, &drops).await;
        if drops.lock().is_none() {
            sleep(ASK_AGAIN_AFTER).await;
        }
    }
}

async fn listen(broker: &Broker, drops: &Mutex<Option<u64>>) -> Result<(), Fault> {
    let mut link = Connection::visit(broker).await?;
    link.queue(Outgoing::Subscribe(&[MOSQUITTO_DROPS.to_owned()]))?;
    loop {
        link.flush().await?;
        let round = link.ping_interval();
        let receive = async {
            loop {
                if let Incoming::Publish(publish) = link.receive().await? {
                    *drops.lock() = String::from_utf8_lossy(&publish.payload).parse().ok();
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
