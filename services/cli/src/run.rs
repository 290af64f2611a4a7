use clap::builder::PossibleValuesParser;
use culvert_runtime::Config;
use culvert_runtime::process::{self, Entry};

const SERVICES: [(&str, Entry); 6] = [
    ("mqtt-ingress", culvert_mqtt_ingress::run),
    ("normaliser", culvert_normaliser::run),
    ("alerts", culvert_alerts::run),
    ("postgis-sink", culvert_postgis_sink::run),
    ("notifier", culvert_notifier::run),
    ("edge", culvert_edge::run),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// `all` is every central service that is configured
    #[arg(required = true, value_name = "SERVICE",
          value_parser = PossibleValuesParser::new(SERVICES.iter().map(|(name, _)| *name).chain(["all"])))]
    services: Vec<String>,
}

pub(crate) async fn execute(
    config: Config,
    Arguments { services }: Arguments,
) -> anyhow::Result<()> {
    let is_named = |name: &str| services.iter().any(|service| service == name);
    let is_configured = |name: &str| {
        let lacks_database = name == "postgis-sink" && config.database.url.is_none();
        if lacks_database {
            tracing::warn!("database.url is not set, so readings stay in Kafka");
        }
        !lacks_database && name != "edge" && (name != "notifier" || config.notifier.is_configured())
    };
    let chosen: Vec<_> = SERVICES
        .into_iter()
        .filter(|(name, _)| is_named(name) || (is_named("all") && is_configured(name)))
        .collect();
    Ok(process::run(config, &chosen).await?)
}
