//! Tries a connection once, and changes nothing.

use culvert_model::{Fault, Filter, OrWait};
use tokio::time::timeout;

use crate::Config;
use crate::config::Broker;
use crate::kafka::TIMEOUT;
use crate::mqtt::{Connection, Incoming, Outgoing};

pub use crate::kafka::check::{kafka, registry};

/// Subscribes under an id of its own, so that a running ingress keeps its session.
pub async fn broker(config: &Config, name: &str, broker: &Broker) -> Result<String, Fault> {
    // As a member of a shared group it would take messages away.
    let filters: Vec<_> = config.subscriptions(name, None).iter().map(Filter::unshared).collect();
    let mut link = Connection::visit(broker).await?;
    link.queue(Outgoing::Subscribe(&filters))?;
    link.flush().await?;
    let subscribed = timeout(TIMEOUT, async {
        loop {
            if let Incoming::Subscribed(grants) = link.receive().await? {
                return Ok::<_, Fault>(grants);
            }
        }
    });
    let grants = subscribed.await.or_wait_for("the subscription")??;
    let is_protected = link.is_protected(&filters, &grants)?;
    let (version, protection) =
        (link.version(), if is_protected { "QoS 1" } else { "unprotected: QoS 0 only" });
    link.close().await.map(|()| format!("MQTT {version}, {protection}"))
}

/// An edge's central broker.
pub async fn upstream(broker: &Broker) -> Result<String, Fault> {
    let link = Connection::visit(broker).await?;
    let version = link.version();
    link.close().await.map(|()| format!("MQTT {version}"))
}
