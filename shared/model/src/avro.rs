//! Avro framing: Confluent's where a registry gave an id, single-object encoding otherwise.

use std::fmt::Display;
use std::io::BufRead;

use apache_avro::Schema;
use apache_avro::headers::{HeaderBuilder, RabinFingerprintHeader};
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::de::DeserializerState;
use serde_avro_fast::ser::SerializerConfig;

use crate::{Reject, RejectCode};

/// No record that Kafka carries for us is larger, so a corrupt length allocates no more.
pub const MAX_RECORD_BYTES: usize = 8 << 20;

/// A type that is stored as Avro. Implement it with [`avro_record!`](crate::avro_record).
pub trait Record: Serialize + DeserializeOwned + Send + 'static {
    fn schemas() -> &'static Schemas;
    /// These two are large, so each is compiled once, beside its type.
    fn read(datum: &[u8]) -> Result<Self, Reject>;
    fn write(&self, bytes: &mut Vec<u8>);
}

/// Names a record's schema files, newest first. A released schema stays in the list for good.
#[macro_export]
macro_rules! avro_record {
    ($type:ty, $($file:literal),+) => {
        impl $crate::avro::Record for $type {
            fn schemas() -> &'static $crate::avro::Schemas {
                static SCHEMAS: std::sync::LazyLock<$crate::avro::Schemas> =
                    std::sync::LazyLock::new(|| $crate::avro::Schemas::new(&[$(include_str!($file)),+]));
                &SCHEMAS
            }

            fn read(datum: &[u8]) -> Result<Self, $crate::Reject> {
                Self::schemas().read(datum)
            }

            fn write(&self, bytes: &mut Vec<u8>) {
                Self::schemas().write(self, bytes)
            }
        }
    };
}

/// The built-in schemas of one record type.
///
/// `serde_avro_fast` reads and writes the current one, in half the time. `apache-avro` resolves
/// any other.
pub struct Schemas {
    text: &'static str,
    header: Vec<u8>,
    compiled: serde_avro_fast::Schema,
    current: Schema,
    older: Vec<(Vec<u8>, Schema)>,
}

impl Schemas {
    pub fn new(texts: &[&'static str]) -> Schemas {
        const VALID: &str = "built-in schemas are valid";
        apache_avro::util::max_allocation_bytes(MAX_RECORD_BYTES);
        let mut all = (texts.iter().map(|text| Schema::parse_str(text).expect(VALID)))
            .map(|schema| (single_object_header(&schema), schema));
        let (header, current) = all.next().expect(VALID);
        Schemas {
            text: texts[0],
            header,
            compiled: texts[0].parse().expect(VALID),
            current,
            older: all.collect(),
        }
    }

    /// The schema that this release writes, for a registry.
    pub fn text(&self) -> &'static str {
        self.text
    }

    pub fn read<T: Record>(&self, datum: &[u8]) -> Result<T, Reject> {
        let mut reader = DeserializerState::from_slice(datum, &self.compiled);
        let record = T::deserialize(reader.deserializer()).map_err(unreadable)?;
        all_used(reader.into_reader().fill_buf().map_err(unreadable)?).map(|()| record)
    }

    pub fn write<T: Record>(&self, record: &T, bytes: &mut Vec<u8>) {
        serde_avro_fast::to_datum(record, bytes, &mut SerializerConfig::new(&self.compiled))
            .expect("a record fits its own schema");
    }
}

fn single_object_header(schema: &Schema) -> Vec<u8> {
    RabinFingerprintHeader::from_schema(schema).build_header()
}

/// Appends the record, framed with `registry_id` if there is one.
pub fn encode<T: Record>(record: &T, registry_id: Option<u32>, bytes: &mut Vec<u8>) {
    let schemas = T::schemas();
    match registry_id {
        Some(id) => {
            bytes.push(0);
            bytes.extend(id.to_be_bytes());
        }
        None => bytes.extend_from_slice(&schemas.header),
    }
    record.write(bytes);
}

/// The id in a Confluent frame.
pub fn registry_id(bytes: &[u8]) -> Option<u32> {
    let [0, id @ ..] = *bytes.first_chunk::<5>()? else { return None };
    Some(u32::from_be_bytes(id))
}

/// A schema from a registry that is not the one this release writes.
pub struct Foreign(Schema);

impl Foreign {
    /// `None` where the built-in schema serves: the text is the same schema, or no Avro at all.
    pub fn parse<T: Record>(text: &str) -> Option<Foreign> {
        let schema = Schema::parse_str(text).ok()?;
        (single_object_header(&schema) != T::schemas().header).then_some(Foreign(schema))
    }
}

/// Reads either framing. `written_with` is what the registry has under a Confluent frame's id.
pub fn decode<T: Record>(bytes: &[u8], written_with: Option<&Foreign>) -> Result<T, Reject> {
    let schemas = T::schemas();
    if let Some(datum) = bytes.strip_prefix(schemas.header.as_slice()) {
        return T::read(datum);
    }
    if registry_id(bytes).is_some() {
        let datum = &bytes[5..];
        // A registry that lost its data gives old ids to other schemas.
        return match written_with {
            Some(Foreign(schema)) => resolve(datum, schema).or_else(|_| T::read(datum)),
            None => T::read(datum),
        };
    }
    (schemas.older.iter())
        .find_map(|(header, schema)| Some(resolve(bytes.strip_prefix(header.as_slice())?, schema)))
        .unwrap_or_else(|| Err(unreadable("it names no schema that this release knows")))
}

/// The slow path: only generic values can be resolved from one schema to another.
fn resolve<T: Record>(mut datum: &[u8], written_with: &Schema) -> Result<T, Reject> {
    let current = &T::schemas().current;
    let rewritten = (GenericDatumReader::builder(written_with).reader_schema(current).build())
        .and_then(|reader| reader.read_value(&mut datum))
        .and_then(|value| GenericDatumWriter::builder(current).build()?.write_value_to_vec(value))
        .map_err(unreadable)?;
    all_used(datum).and_then(|()| T::read(&rewritten))
}

fn all_used(rest: &[u8]) -> Result<(), Reject> {
    if rest.is_empty() { Ok(()) } else { Err(unreadable("bytes follow its end")) }
}

fn unreadable(cause: impl Display) -> Reject {
    RejectCode::Malformed.because(format_args!("not one of Culvert's Avro records: {cause}"))
}
