//! The layout topic: a few small facts that outlive any one process.

use culvert_model::Fault;
use rdkafka::producer::BaseRecord;

use super::create::Shape;
use super::{Cluster, LAYOUT, Producer, TIMEOUT};

impl Cluster {
    /// Reads what other services have remembered since.
    pub fn refresh(&self) -> Result<(), Fault> {
        let name = self.service.config.kafka.name(LAYOUT);
        let topic = self.find_or_create(&name, Shape::Compacted { partitions: 1 })?;
        self.scan(&topic, &[0], |record| {
            let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
            self.layout.lock().insert(text(record.key()), text(record.value()));
            Ok(())
        })
    }

    /// What the layout topic holds under `key`, as far as this service has seen.
    pub fn recall(&self, key: &str) -> Option<String> {
        self.layout.lock().get(key).cloned()
    }

    /// For each key that begins so, its remainder and its value.
    pub fn recall_all(&self, prefix: &str) -> Vec<(String, String)> {
        let entry = |(key, value): (&String, &String)| {
            Some((key.strip_prefix(prefix)?.to_owned(), value.clone()))
        };
        self.layout.lock().iter().filter_map(entry).collect()
    }

    pub fn remember(&self, key: &str, value: &str) -> Result<(), Fault> {
        if self.recall(key).is_some_and(|known| known == value) {
            return Ok(());
        }
        let topic = self.service.config.kafka.name(LAYOUT);
        let record = BaseRecord::to(&topic).partition(0);
        let write = |producer: &mut Producer| {
            producer.send(record.key(key.as_bytes()).payload(value.as_bytes()))?;
            producer.wait(TIMEOUT)
        };
        self.layout_writer.with(|| Producer::new(&self.service, []), write)?;
        self.layout.lock().insert(key.to_owned(), value.to_owned());
        Ok(())
    }
}
