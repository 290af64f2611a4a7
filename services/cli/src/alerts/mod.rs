//! `culvert alerts`.

mod backtest;

use std::time::Duration;

use anyhow::{Context, ensure};
use culvert_desk::actions;
use culvert_model::{Action, ActionKind, Time};
use culvert_runtime::kafka::Cluster;
use culvert_runtime::{Service, clock};
use culvert_store::AlarmQuery;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::arguments;
use crate::output::{self, plain};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON Lines
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the alarms that are open or not yet acknowledged
    List {
        /// Also those that are closed or suppressed
        #[arg(long)]
        all: bool,
        /// Raised since then: a time, or how long ago
        #[arg(long, value_parser = arguments::moment)]
        since: Option<Time>,
        #[arg(long)]
        kind: Option<String>,
        #[arg(long)]
        district: Option<String>,
    },
    /// Say that alarms have been seen to
    Ack {
        /// An alarm's number or episode id, or a sensor or asset for all of its alarms
        #[arg(required = true)]
        alarms: Vec<String>,
        #[command(flatten)]
        signature: Signature,
    },
    /// Tell nobody of alarms for a time
    Shelve {
        /// As for `ack`
        #[arg(required = true)]
        alarms: Vec<String>,
        #[arg(long = "for", default_value = "8h", value_parser = arguments::duration)]
        duration: Duration,
        #[command(flatten)]
        signature: Signature,
    },
    /// Tell nobody of what begins and ends within a window of event time
    Maintenance {
        #[arg(long, required_unless_present = "district", conflicts_with = "district")]
        asset: Option<String>,
        #[arg(long)]
        district: Option<String>,
        /// A time, or how long ago [default: now]
        #[arg(long, value_parser = arguments::moment)]
        from: Option<Time>,
        #[arg(long = "for", required_unless_present = "until", value_parser = arguments::duration)]
        duration: Option<Duration>,
        /// A date and time, or the next such time of day
        #[arg(long, conflicts_with = "duration")]
        until: Option<String>,
        #[command(flatten)]
        signature: Signature,
    },
    /// Send a trial notice through each channel, or one
    Test { channel: Option<String> },
    /// Run the configured rules over stored readings; nothing is written or sent
    Backtest(backtest::Arguments),
}

#[derive(clap::Args)]
struct Signature {
    /// Who
    #[arg(long, env = "USER", default_value = "unknown")]
    by: String,
    /// Why
    #[arg(long, default_value = "")]
    note: String,
}

pub(crate) fn execute(
    service: &Service,
    Arguments { command, json }: Arguments,
) -> anyhow::Result<()> {
    let actions = match command {
        Command::List { all, since, kind, district } => {
            let alarms = alarms(
                service,
                &AlarmQuery { includes_closed: all, since, kind, district, named: None },
            )?;
            let none = (alarms.is_empty() && !json).then(|| "No alarms.".to_owned());
            return output::lines(
                alarms
                    .iter()
                    .map(|alarm| if json { alarm.to_string() } else { describe(alarm) })
                    .chain(none),
            );
        }
        Command::Test { channel } => return trial(service, channel, json),
        Command::Backtest(arguments) => return backtest::execute(service, &arguments, json),
        Command::Ack { alarms, signature: Signature { by, note } } => {
            for_each_alarm(service, &alarms, || {
                Ok(actions::signed(ActionKind::Acknowledge, &by, &note))
            })?
        }
        Command::Shelve { alarms, duration, signature: Signature { by, note } } => {
            for_each_alarm(service, &alarms, || actions::shelving(duration, &by, &note))?
        }
        Command::Maintenance { asset, district, from, duration, until, signature } => {
            let starts_at = from.unwrap_or_else(clock::now);
            let ends_at = match until {
                Some(until) => arguments::moment_beside(starts_at, arguments::Side::After, &until)?,
                None => starts_at + duration.unwrap_or_default(),
            };
            let district = district.map(|name| known_district(service, &name)).transpose()?;
            ensure!(starts_at < ends_at, "the window would end at {ends_at}, before it begins");
            let (asset_id, district) = (asset.map(Into::into), district.map(Into::into));
            vec![Action {
                asset_id,
                district,
                starts_at: Some(starts_at),
                ends_at: Some(ends_at),
                ..actions::signed(ActionKind::Maintenance, &signature.by, &signature.note)
            }]
        }
    };
    take(service, actions, json)
}

/// As it is stored. A window for a misspelt one would mute nothing.
fn known_district(service: &Service, name: &str) -> anyhow::Result<String> {
    let known =
        service.block_on(async { service.config.connect_database().await?.districts().await })?;
    let alike = known.iter().find(|it| it.to_lowercase() == name.to_lowercase());
    let found = known.iter().find(|it| *it == name).or(alike).cloned();
    found.with_context(|| format!("there is no district {name:?}; there are {known:?}"))
}

fn take(service: &Service, actions: Vec<Action>, json: bool) -> anyhow::Result<()> {
    let cluster = Cluster::open(service)?;
    if let Some(asset_id) = actions.iter().find_map(|action| action.asset_id.as_ref()) {
        cluster
            .register()?
            .asset(asset_id)
            .with_context(|| format!("there is no asset {asset_id:?}"))?;
    }
    actions::take(service, &cluster, &actions)?;
    output::lines(actions.iter().map(|action| {
        let subject = action
            .episode_id
            .as_deref()
            .or(action.asset_id.as_deref())
            .or(action.district.as_deref())
            .unwrap_or_default();
        let (kind, until) = (action.kind.as_str(), action.ends_at.map(|time| time.to_string()));
        match json {
            true => {
                json!({"action": kind, "subject": subject, "by": action.taken_by, "until": until})
                    .to_string()
            }
            false => plain(&format!(
                "{kind} {subject}{}",
                until.map(|until| format!(" until {until}")).unwrap_or_default()
            )),
        }
    }))
}

fn alarms(service: &Service, query: &AlarmQuery) -> anyhow::Result<Vec<Value>> {
    Ok(service.block_on(async {
        service.config.connect_database().await?.alarms(query).await?.try_collect().await
    })?)
}

fn for_each_alarm(
    service: &Service,
    names: &[String],
    action: impl Fn() -> Result<Action, &'static str>,
) -> anyhow::Result<Vec<Action>> {
    let mut actions = Vec::new();
    for name in names {
        let mut found = alarms(
            service,
            &AlarmQuery {
                includes_closed: true,
                named: Some(name.clone()),
                ..AlarmQuery::default()
            },
        )?;
        ensure!(!found.is_empty(), "no alarm has the number, id, sensor or asset {name:?}");
        // A sensor may be called 17 too, and the alarm of that number is the narrower.
        let is_itself = |alarm: &Value| {
            alarm["id"].as_i64().is_some_and(|id| id.to_string() == *name)
                || alarm["episode_id"] == **name
        };
        match found.iter().any(is_itself) {
            true => found.retain(is_itself),
            false => found.retain(|alarm| alarm["state"] != "closed"),
        }
        for alarm in found {
            let episode_id = alarm["episode_id"].as_str().map(str::to_owned);
            actions.push(Action { episode_id, ..action().map_err(anyhow::Error::msg)? });
        }
    }
    Ok(actions)
}

fn describe(alarm: &Value) -> String {
    let text = |name: &str| alarm[name].as_str().unwrap_or_default();
    let time = |name| text(name).get(..19).map(|time| time.replace('T', " ") + "Z");
    let place = [text("asset_id"), text("sensor_id")]
        .into_iter()
        .find(|id| !id.is_empty())
        .unwrap_or_default();
    let end = time("cleared_at").map_or("still open".to_owned(), |time| format!("cleared {time}"));
    let (number, raised) =
        (alarm["id"].as_i64().unwrap_or_default(), time("raised_at").unwrap_or_default());
    plain(&format!(
        "{number:>6}  {:<15}{:<16}{place} {}  raised {raised}, {end}",
        text("state"),
        text("kind"),
        text("district")
    ))
}

fn trial(service: &Service, only: Option<String>, json: bool) -> anyhow::Result<()> {
    let channels = service
        .config
        .notifier
        .channels
        .iter()
        .filter(|(name, _)| only.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(name)));
    let outcomes: Vec<_> = channels
        .map(|(name, channel)| {
            (name, service.block_on(culvert_notifier::send_trial(&service.config, channel)))
        })
        .collect();
    ensure!(!outcomes.is_empty(), "there is no such [notifier.channels.NAME] section");
    output::lines(outcomes.iter().map(|(name, outcome)| {
        output::outcome(name, outcome.clone().map(|()| "sent".to_owned()), json)
    }))?;
    ensure!(
        outcomes.iter().all(|(_, outcome)| outcome.is_ok()),
        "a channel did not take the trial"
    );
    Ok(())
}
