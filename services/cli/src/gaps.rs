use culvert_model::Time;
use culvert_runtime::{Config, clock};
use futures_util::TryStreamExt;
use serde_json::Value;

use crate::{arguments, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A sensor or an asset [default: all]
    id: Option<String>,
    /// A time, or how long ago
    #[arg(long, default_value = "24h", value_parser = arguments::moment)]
    since: Time,
    /// [default: now]
    #[arg(long, value_parser = arguments::moment)]
    until: Option<Time>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

pub(crate) async fn execute(
    config: &Config,
    Arguments { id, since, until, json }: Arguments,
) -> anyhow::Result<()> {
    let until = until.unwrap_or_else(clock::now).min(clock::now());
    anyhow::ensure!(since < until, "--since must be before --until, and in the past");
    let database = config.connect_database().await?;
    let gaps = database.gaps(since, until, id.as_deref()).await?;
    let lines = gaps.map_ok(|gap| if json { gap.to_string() } else { as_text(&gap) });
    output::streamed(lines, (!json).then_some("No gaps.")).await
}

fn as_text(gap: &Value) -> String {
    let text = |name: &str| gap[name].as_str();
    let [sensor, after, by] = ["sensor_id", "after", "by"].map(text).map(Option::unwrap_or_default);
    output::plain(&format!(
        "{}  {sensor}  {} missing by {by}, after {after} until {}",
        text("asset_id").unwrap_or("-"),
        gap["missing"],
        text("before").unwrap_or("the end")
    ))
}
