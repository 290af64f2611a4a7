//! A seeded fleet of smart manhole covers.

mod fleet;

use culvert_model::Fault;
use culvert_runtime::config::{Broker, MqttVersion};
use culvert_runtime::mqtt::Publisher;

pub use fleet::{Fleet, Sample, Trip};

/// MQTT 5 would hold it to the broker's window, which is 20 on Mosquitto.
pub async fn connect(broker: &Broker) -> Result<Publisher, Fault> {
    Publisher::connect(&Broker { version: Some(MqttVersion::V3), ..broker.clone() }).await
}
