use culvert_model::{Fault, OrWait};
use rdkafka::consumer::{BaseConsumer, Consumer};
use schema_registry_converter::async_impl::schema_registry::get_all_subjects;

use super::client::{Complaints, TIMEOUT, settings};
use super::registry::{connect, unavailable};
use crate::Config;

/// Blocks for up to a few seconds.
pub fn kafka(config: &Config) -> Result<String, Fault> {
    let what = format!("Kafka at {}", config.kafka.brokers);
    let probe: BaseConsumer<_> = settings(&config.kafka, "check", &[])
        .create_with_context(Complaints::default())
        .or_wait_for(&what)?;
    let metadata = probe.fetch_metadata(None, TIMEOUT).map_err(|error| {
        Fault::waiting_for(what, Complaints::last_of(&probe).unwrap_or(error.to_string()))
    })?;
    let own =
        metadata.topics().iter().filter(|topic| super::is_own_topic(&config.kafka, topic.name()));
    Ok(format!("brokers: {}; Culvert's topics: {}", metadata.brokers().len(), own.count()))
}

pub async fn registry(config: &Config) -> Result<String, Fault> {
    let Some(registry) = connect(config)? else {
        return Ok("not set; records use Avro's single-object encoding".to_owned());
    };
    Ok(format!("subjects: {}", get_all_subjects(&registry).await.map_err(unavailable)?.len()))
}
