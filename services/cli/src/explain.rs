use std::ops::ControlFlow;
use std::time::Duration;

use culvert_model::{Fault, Time};
use culvert_runtime::Service;
use culvert_runtime::kafka::{self, Cluster};
use serde_json::{Value, json};

use crate::output;

/// Kafka's clock may be behind that of ingress.
const CLOCK_SLACK: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A sensor's id, or that of the asset that it is in
    sensor: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn execute(
    service: &Service,
    Arguments { sensor, json }: Arguments,
) -> anyhow::Result<()> {
    let mut report = service
        .block_on(async { service.config.connect_database().await?.explain(&sensor).await })?;
    anyhow::ensure!(
        report != json!({}),
        "nothing is known of {sensor:?}; `culvert assets unassigned` lists the ids that are in no asset"
    );
    if let Some(received_at) =
        report["last_received_at"].as_str().and_then(|time| time.parse().ok())
    {
        report["last_message"] =
            raw_message(service, received_at).unwrap_or_else(|fault| fault.to_string().into());
    }
    output::report(report, json)
}

fn raw_message(service: &Service, received_at: Time) -> Result<Value, Fault> {
    let (cluster, mut found) = (Cluster::open_used(service)?, json!("Kafka no longer holds it"));
    let raw = cluster.whole(&cluster.log(kafka::RAW)?)?;
    cluster.read(&cluster.since(&raw, received_at - CLOCK_SLACK)?, |record| {
        let Some((topic, receipt)) =
            record.raw_headers().ok().filter(|(_, it)| it.received_at == received_at && !it.tick)
        else {
            return Ok::<_, Fault>(ControlFlow::Continue(()));
        };
        found = json!({
            "topic": String::from_utf8_lossy(topic),
            "route": receipt.route,
            "ingress": receipt.ingress,
            "received_at": received_at.to_string(),
            "record": format!("{}:{}", record.partition(), record.offset()),
        });
        culvert_desk::rejects::add_payload(&mut found, record.value());
        Ok(ControlFlow::Break(()))
    })?;
    Ok(found)
}
