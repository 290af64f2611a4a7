//! Rollups and retention, beside the writes and never in their way.

use std::sync::Arc;
use std::time::Duration;

use culvert_model::Fault;
use culvert_runtime::Config;

const INTERVAL: Duration = Duration::from_secs(5);

/// Nothing is wrong while this fails: stale hours are computed as they are read.
pub(crate) async fn run(config: Arc<Config>) {
    let mut last_cause = String::new();
    loop {
        let Err(fault) = until_fault(&config).await;
        if std::mem::replace(&mut last_cause, fault.to_string()) != last_cause {
            tracing::info!("upkeep is {fault}");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn until_fault(config: &Config) -> Result<std::convert::Infallible, Fault> {
    let database = config.connect_database().await?;
    loop {
        let retention = config.database.retention.map(|kept| kept.0);
        if !database.keep_house(config.gis.silent_after.0, retention).await? {
            tokio::time::sleep(INTERVAL).await;
        }
    }
}
