use culvert_desk::rejects::as_json;
use culvert_model::Time;
use culvert_runtime::Config;
use culvert_store::{RejectGroup, RejectQuery};
use futures_util::TryStreamExt;

use crate::{arguments, output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the messages that were set aside, by cause, with the newest of each as a sample
    List(List),
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// Only those received since then: a time, or how long ago, such as 4h
    #[arg(long, value_parser = arguments::moment)]
    since: Option<Time>,
    /// Only those whose cause holds this text
    #[arg(long)]
    cause: Option<String>,
    /// Every message, oldest first, instead of a sample of each cause
    #[arg(long)]
    all: bool,
    /// Print lines that `culvert decode` reads
    #[arg(long)]
    json: bool,
}

pub(crate) async fn execute(config: &Config, Command::List(list): Command) -> anyhow::Result<()> {
    let database = config.connect_database().await?;
    let List { since, cause, all, json } = list;
    let query = RejectQuery { since, cause, is_grouped: !all };
    let groups = database.rejects(&query).await?;
    let lines = groups.map_ok(|it| if json { as_json(&it).to_string() } else { as_text(&it) });
    output::streamed(lines, (!json).then_some("No message has been set aside.")).await
}

fn as_text(RejectGroup { count, first_received_at, sample }: &RejectGroup) -> String {
    let plain = |text: &str| output::plain(&format!("{text:.300}"));
    format!(
        "{count} × {}: {}\n    received  {first_received_at} to {}\n    topic     {}\n    payload   {}\n",
        plain(&sample.code),
        plain(&sample.reason),
        sample.source.received_at,
        plain(&sample.mqtt_topic),
        plain(&String::from_utf8_lossy(&sample.payload)),
    )
}
