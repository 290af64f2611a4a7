use std::io::{BufWriter, Write};
use std::pin::pin;

use culvert_model::Time;
use culvert_runtime::{Config, clock};
use futures_util::TryStreamExt;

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
    let mut gaps = pin!(database.gaps(since, until, id.as_deref()).await?);
    let (mut to, mut is_empty) = (BufWriter::new(std::io::stdout().lock()), true);
    while let Some(gap) = gaps.try_next().await? {
        is_empty = false;
        let text = |name: &str| gap[name].as_str();
        let line = || {
            let [asset, sensor, after, before, by] =
                ["asset_id", "sensor_id", "after", "before", "by"].map(text);
            let [sensor, after, by] = [sensor, after, by].map(Option::unwrap_or_default);
            format!(
                "{}  {sensor}  {} missing by {by}, after {after} until {}",
                asset.unwrap_or("-"),
                gap["missing"],
                before.unwrap_or("the end")
            )
        };
        writeln!(to, "{}", if json { gap.to_string() } else { output::plain(&line()) })?;
    }
    if is_empty && !json {
        writeln!(to, "No gaps.")?;
    }
    Ok(to.flush()?)
}
