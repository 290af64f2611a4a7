//! Reading the tail of a topic, outside any group.

use std::time::Duration;

use culvert_model::{Fault, OrWait, avro};
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client::{Complaints, consumer_settings};
use super::{AvroReader, Cluster, Record, Topic};

pub struct Follower<T> {
    consumer: BaseConsumer<Complaints>,
    records: AvroReader<T>,
    /// Read from Kafka, but the registry was down.
    held: Option<Vec<u8>>,
}

impl<T: avro::Record> Follower<T> {
    pub fn of_tail(cluster: &Cluster, topic: &Topic) -> Result<Follower<T>, Fault> {
        let service = &cluster.service;
        service.keep_trying(|| {
            let consumer: BaseConsumer<_> = consumer_settings(service, &[])
                .set("auto.offset.reset", "earliest")
                .create_with_context(Complaints::default())
                .or_wait_for("Kafka")?;
            consumer
                .assign(&cluster.whole(topic)?.list(|range| Some(Offset::Offset(range.end)))?)
                .or_wait_for("Kafka")?;
            Ok(Follower { consumer, records: AvroReader::new(service)?, held: None })
        })
    }

    /// Takes what has come, without waiting. The sink sets aside what is unreadable.
    pub fn catch_up(&mut self, mut each: impl FnMut(T)) -> Result<(), Fault> {
        loop {
            if let Some(bytes) = &self.held {
                self.records.read(bytes)?.into_iter().for_each(&mut each);
            }
            self.held = match self.consumer.poll(Duration::ZERO) {
                Some(message) => {
                    message.ok().map(|message| Record::new(0, &message).value().to_vec())
                }
                None => break,
            };
        }
        self.held = None;
        Ok(())
    }
}
