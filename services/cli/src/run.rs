use clap::builder::PossibleValuesParser;
use culvert_runtime::Config;
use culvert_runtime::process::{self, Entry};

/// Whether `all` takes it in.
type IsConfigured = fn(&Config) -> bool;

const SERVICES: [(&str, Entry, IsConfigured); 10] = [
    ("mqtt-ingress", culvert_mqtt_ingress::run, |_| true),
    ("normaliser", culvert_normaliser::run, |_| true),
    ("alerts", culvert_alerts::run, |_| true),
    ("postgis-sink", culvert_postgis_sink::run, |config| config.database.url.is_some()),
    ("notifier", culvert_notifier::run, |config| config.notifier.is_configured()),
    ("console", culvert_console::run, |config| config.console.listen.is_some()),
    ("sensorthings-sink", culvert_sensorthings_sink::run, |config| {
        config.sensorthings.base().is_some()
    }),
    ("table-sink", culvert_table_sink::run, |config| !config.tables.is_empty()),
    ("outbound", culvert_outbound::run, |config| !config.outbound.is_empty()),
    ("edge", culvert_edge::run, |_| false),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// `all` is every central service that is configured
    #[arg(required = true, value_name = "SERVICE", value_parser = names())]
    services: Vec<String>,
}

fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(SERVICES.iter().map(|(name, ..)| *name).chain(["all"]))
}

pub(crate) async fn execute(
    config: Config,
    Arguments { services }: Arguments,
) -> anyhow::Result<()> {
    let is_named = |name: &str| services.iter().any(|service| service == name);
    if is_named("all") && config.database.url.is_none() {
        tracing::warn!("database.url is not set, so readings stay in Kafka");
    }
    let chosen: Vec<_> = (SERVICES.into_iter())
        .filter(|(name, _, is_configured)| {
            is_named(name) || (is_named("all") && is_configured(&config))
        })
        .map(|(name, entry, _)| (name, entry))
        .collect();
    Ok(process::run(config, &chosen).await?)
}
