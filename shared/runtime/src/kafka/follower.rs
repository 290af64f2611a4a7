//! Reading outside any group: a whole table as it changes, or the tail of a log.

use std::time::Duration;

use culvert_model::{Fault, OrWait, Register, avro};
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
    /// Gives `each` all that the table holds, and then follows it.
    pub fn of_table(
        cluster: &Cluster,
        suffix: &str,
        mut each: impl FnMut(T),
    ) -> Result<Follower<T>, Fault> {
        // Following begins first, so that nothing falls between the two.
        let follower = Follower::of_tail(cluster, &cluster.table(suffix)?)?;
        cluster.read_table(suffix, &mut each).map(|()| follower)
    }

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

impl Cluster {
    pub fn register(&self) -> Result<Register, Fault> {
        let mut register = Register::default();
        self.read_table(super::ASSETS, |it| register.apply(it)).map(|()| register)
    }

    /// Gives `each` every readable record of a table.
    fn read_table<T: avro::Record>(
        &self,
        suffix: &str,
        mut each: impl FnMut(T),
    ) -> Result<(), Fault> {
        let (topic, mut records) = (self.table(suffix)?, AvroReader::new(&self.service)?);
        let partitions = Vec::from_iter(0..topic.partitions);
        self.service.keep_trying(|| {
            self.scan(&topic, &partitions, |record| {
                records.read(record.value()).map(|read| read.into_iter().for_each(&mut each))
            })
        })
    }
}
