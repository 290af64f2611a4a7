//! The Confluent-compatible schema registry. Its outage is a fault, never a record's reject.

use std::error::Error;
use std::marker::PhantomData;

use culvert_model::avro::{self, Foreign};
use culvert_model::{Fault, Reject};
use foldhash::HashMap;
use schema_registry_converter::async_impl::schema_registry::{
    SrSettings, get_schema_by_id, post_schema,
};
use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::{SchemaType, SuppliedSchema};

use super::{TIMEOUT, Topic};
use crate::{Config, Service};

/// Anyone who can write to a topic can name an id.
const CACHED_SCHEMAS: usize = 256;

pub(super) fn connect(config: &Config) -> Result<Option<SrSettings>, Fault> {
    let Some(base) = config.schema_registry.base() else { return Ok(None) };
    let mut settings = SrSettings::new_builder(base);
    settings
        .set_timeout(TIMEOUT)
        .build_with(config.schema_registry.client()?)
        .map(Some)
        .map_err(unavailable)
}

pub(super) fn unavailable(error: SRCError) -> Fault {
    let (mut cause, mut inner): (_, &dyn Error) = (error.cause.clone().unwrap_or_default(), &error);
    // A refused certificate shows only at the end of the chain.
    while let Some(source) = inner.source() {
        (cause, inner) = (source.to_string(), source);
    }
    Fault::waiting_for("the schema registry", format_args!("{}: {cause}", error.error))
}

/// The id of the built-in schema under the topic's subject, if a registry is set.
pub(super) fn register<T: avro::Record>(
    service: &Service,
    topic: &Topic,
) -> Result<Option<u32>, Fault> {
    let Some(registry) = connect(&service.config)? else { return Ok(None) };
    let schema = SuppliedSchema::new(None, SchemaType::Avro, T::schemas().text().to_owned());
    let registered =
        service.block_on(post_schema(&registry, format!("{}-value", topic.name), schema));
    Ok(Some(registered.map_err(unavailable)?.id))
}

/// Reads records of one type in either framing.
pub struct AvroReader<T> {
    service: Service,
    registry: Option<SrSettings>,
    written_with: HashMap<u32, Option<Foreign>>,
    records: PhantomData<fn() -> T>,
}

impl<T: avro::Record> AvroReader<T> {
    pub fn new(service: &Service) -> Result<Self, Fault> {
        let (registry, written_with) = (connect(&service.config)?, HashMap::default());
        Ok(AvroReader { service: service.clone(), registry, written_with, records: PhantomData })
    }

    pub fn read(&mut self, bytes: &[u8]) -> Result<Result<T, Reject>, Fault> {
        let Some((id, registry)) = avro::registry_id(bytes).zip(self.registry.as_ref()) else {
            return Ok(avro::decode(bytes, None));
        };
        if let Some(schema) = self.written_with.get(&id) {
            return Ok(avro::decode(bytes, schema.as_ref()));
        }
        let schema = match self.service.block_on(get_schema_by_id(id, registry)) {
            Ok(registered) => Foreign::parse::<T>(&registered.schema),
            // The registry's own "schema not found"; a proxy's 404 is an outage.
            Err(error) if error.cause.as_ref().is_some_and(|cause| cause.contains("40403")) => None,
            Err(error) => return Err(unavailable(error)),
        };
        if self.written_with.len() >= CACHED_SCHEMAS {
            self.written_with.clear();
        }
        Ok(avro::decode(bytes, self.written_with.entry(id).or_insert(schema).as_ref()))
    }
}
