//! How an operator changes something: in Kafka, which is the truth, and then in the database, so that
//! the map is right at once and whether or not a sink is running.

use culvert_model::{Fault, avro};
use culvert_runtime::Service;
use culvert_runtime::kafka::{Cluster, Outbox};
use culvert_store::{Database, WhenAbsent};

pub fn to_table<T: avro::Record>(
    service: &Service,
    cluster: &Cluster,
    table: &str,
    records: &[T],
    key: impl Fn(&T) -> String,
) -> Result<(), Fault> {
    let mut outbox = Outbox::new(service);
    let topic = outbox.output(cluster.table(table)?)?;
    for record in records {
        outbox
            .push(&topic, &key(record), record)
            .map_err(|reject| Fault::fatal(reject, "Make it shorter"))?;
        if outbox.is_full() {
            outbox.flush()?;
        }
    }
    outbox.flush()
}

pub fn to_database(service: &Service, write: impl AsyncFnOnce(&Database) -> Result<(), Fault>) {
    let Some(url) = &service.config.database.url else { return };
    let stored = service.block_on(async {
        let database = Database::connect(url).await?;
        database.migrate(service.config.gis.srid.0, WhenAbsent::Create).await?;
        write(&database).await
    });
    if let Err(fault) = stored {
        tracing::warn!(
            "Kafka has the change, and the sink will store it. This process could not: {fault}"
        );
    }
}
