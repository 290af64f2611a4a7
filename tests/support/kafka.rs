use std::process::Command;
use std::time::Duration;

use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{Site, eventually, output_of, stack};

const TIMEOUT: Duration = Duration::from_secs(60);

impl Site {
    pub(crate) fn kafka_brokers(&self) -> String {
        self.kafka
            .as_ref()
            .map_or_else(|| stack("KAFKA_BROKERS"), |own| format!("127.0.0.1:{}", own.port))
    }

    /// The full name of one of the site's topics or groups.
    pub(crate) fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.name)
    }

    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.kafka_brokers())
            .set("allow.auto.create.topics", "false");
        config
    }

    pub(crate) fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client().create().unwrap()
    }

    fn observer(&self, group: &str) -> BaseConsumer {
        let mut config = self.client();
        config
            .set("group.id", self.topic(group))
            .set("enable.auto.commit", "false")
            .set("fetch.wait.max.ms", "10");
        config.create().unwrap()
    }

    /// Each partition, at the offset where it ends.
    fn ends(&self, observer: &BaseConsumer, suffix: &str) -> TopicPartitionList {
        let (topic, mut ends) = (self.topic(suffix), TopicPartitionList::new());
        for partition in
            observer.fetch_metadata(Some(&topic), TIMEOUT).unwrap().topics()[0].partitions()
        {
            // Kafka lists a new partition before it serves it.
            let mut end = 0;
            eventually(&format!("the leaders of {topic}"), || {
                let watermarks = observer.fetch_watermarks(&topic, partition.id(), TIMEOUT);
                watermarks.map(|(_, high)| end = high).is_ok()
            });
            ends.add_partition_offset(&topic, partition.id(), Offset::Offset(end)).unwrap();
        }
        ends
    }

    pub(crate) fn record_count(&self, suffix: &str) -> usize {
        total(&self.ends(&self.observer("observer"), suffix))
    }

    pub(crate) fn records(&self, suffix: &str) -> Vec<OwnedMessage> {
        let observer = self.observer("observer");
        let mut partitions = self.ends(&observer, suffix);
        let count = total(&partitions);
        partitions.set_all_offsets(Offset::Beginning).unwrap();
        observer.assign(&partitions).unwrap();
        (0..count).map(|_| observer.poll(TIMEOUT).unwrap().unwrap().detach()).collect()
    }

    pub(crate) fn produce(&self, suffix: &str, key: &str, values: &[Vec<u8>]) {
        let producer: FutureProducer =
            self.client().set("partitioner", "murmur2_random").create().unwrap();
        let topic = self.topic(suffix);
        for value in values {
            self.runtime
                .block_on(producer.send(FutureRecord::to(&topic).key(key).payload(value), TIMEOUT))
                .unwrap();
        }
    }

    /// Holds a group's offsets in a transaction that Kafka will not end by itself.
    pub(crate) fn hang_transaction(&self, group: &str, suffix: &str) -> FutureProducer {
        let (observer, mut config) = (self.observer(group), self.client());
        config.set("transactional.id", &self.name).set("transaction.timeout.ms", "900000");
        let producer: FutureProducer = config.create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        let (ends, member) = (self.ends(&observer, suffix), observer.group_metadata().unwrap());
        producer.send_offsets_to_transaction(&ends, &member, TIMEOUT).unwrap();
        producer
    }

    #[track_caller]
    pub(crate) fn await_committed(&self, group: &str, suffix: &str) {
        let observer = self.observer(group);
        eventually(&format!("{group} to commit all of {suffix}"), || {
            let ends = self.ends(&observer, suffix);
            observer
                .committed_offsets(ends.clone(), TIMEOUT)
                .is_ok_and(|committed| total(&committed) == total(&ends))
        });
    }

    /// Waits until the raw topic has this many records, and every service is done with them.
    #[track_caller]
    pub(crate) fn await_drained(&self, messages: usize) {
        eventually("the messages to reach Kafka", || self.record_count("raw") >= messages);
        self.await_committed("normaliser", "raw");
        self.await_committed("alerts", "readings");
        for topic in ["readings", "alerts", "rejects"] {
            self.await_committed("postgis-sink", topic);
        }
    }

    pub(crate) fn group_tool(&self, arguments: &str) -> String {
        self.kafka_tool("consumer.group.ConsumerGroupCommand", arguments)
    }

    /// Has a stopped service read its topics again from the start.
    pub(crate) fn rewind(&self, group: &str) {
        let group = self.topic(group);
        self.group_tool(&format!(
            "--group {group} --reset-offsets --all-topics --to-earliest --execute"
        ));
    }

    /// Runs one of Kafka's own command-line tools.
    pub(crate) fn kafka_tool(&self, class: &str, arguments: &str) -> String {
        output_of(
            Command::new("java")
                .args(["-XX:TieredStopAtLevel=1", "-cp", &stack("KAFKA_CLASSPATH")])
                .args([
                    &format!("org.apache.kafka.tools.{class}"),
                    "--bootstrap-server",
                    &self.kafka_brokers(),
                ])
                .args(arguments.split(' ')),
        )
    }
}

fn total(offsets: &TopicPartitionList) -> usize {
    offsets.elements().iter().map(|entry| entry.offset().to_raw().unwrap().max(0) as usize).sum()
}
