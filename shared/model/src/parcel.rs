use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Text, Time, avro_record};

/// MQTT messages on their way to Kafka, as a spool keeps them and as an edge sends them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    /// Who received and stamped them.
    pub ingress: Text,
    pub arrivals: Vec<Arrival>,
}

avro_record!(Parcel, "../schemas/parcel.v1.avsc");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub received_at: Time,
    pub topic: Bytes,
    pub payload: Bytes,
    pub qos: i32,
    pub duplicate: bool,
    pub retained: bool,
    /// No message: the broker is being listened to, and all that it sent before is ahead of this.
    pub tick: bool,
}

impl Parcel {
    pub fn messages(&self) -> usize {
        self.arrivals.iter().filter(|arrival| !arrival.tick).count()
    }

    /// About as many as it takes to store.
    pub fn bytes(&self) -> usize {
        self.arrivals.iter().map(|arrival| 16 + arrival.topic.len() + arrival.payload.len()).sum()
    }

    /// Names the parcel, since no two arrivals of an ingress have the same time.
    pub fn last_received_at(&self) -> Time {
        self.arrivals.last().map_or(Time(0), |arrival| arrival.received_at)
    }
}
