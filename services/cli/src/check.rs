use anyhow::ensure;
use culvert_model::Fault;
use culvert_runtime::{Config, check};
use culvert_store::Database;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Try no connection
    #[arg(long)]
    offline: bool,
    /// Print a JSON object for each check
    #[arg(long)]
    json: bool,
}

pub(crate) async fn execute(
    config: Result<Config, Fault>,
    Arguments { offline, json }: Arguments,
) -> anyhow::Result<()> {
    // A reader that has gone must not cut the checks short, or hide that one failed.
    let (mut failures, mut printed) = (0, Ok(()));
    let mut report = |check: &str, result: Result<String, Fault>| {
        failures += usize::from(result.is_err());
        if printed.is_ok() {
            printed = output::lines([output::outcome(check, result, json)]);
        }
    };
    report("configuration", config.as_ref().map_err(Fault::clone).and_then(settings));
    if let Some(config) = config.as_ref().ok().filter(|_| !offline) {
        for (name, broker) in config.sources() {
            report(&format!("source {name}"), check::broker(config, name, broker).await);
        }
        if let Some(edge) = &config.edge {
            report("upstream", check::upstream(&edge.upstream).await);
        }
        // An edge needs neither, but central services may share its file.
        if config.edge.is_none() || config.database.url.is_some() {
            report("kafka", check::kafka(config));
            report("schema registry", check::registry(config).await);
            report("database", database(config).await);
        }
        if config.sensorthings.base().is_some() {
            report("sensorthings", culvert_sensorthings_sink::check(config).await);
        }
        if !config.tables.is_empty() {
            report("tables", culvert_table_sink::check(config).await);
        }
        if !config.outbound.is_empty() {
            report("outbound", culvert_outbound::check(config).await);
        }
    }
    ensure!(failures == 0, "checks that failed: {failures}");
    printed
}

fn settings(config: &Config) -> Result<String, Fault> {
    culvert_console::check_settings(&config.console)?;
    Ok(format!("routes: {}", config.routes.len()))
}

async fn database(config: &Config) -> Result<String, Fault> {
    let Some(url) = &config.database.url else {
        return Ok("not set; readings stay in Kafka".to_owned());
    };
    Database::connect(url).await?.describe(config.gis.srid.0).await
}
