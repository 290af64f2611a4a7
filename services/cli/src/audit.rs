//! `culvert audit` and `culvert replay`.

use std::ops::Range;

use anyhow::{Context, ensure};
use culvert_audit::{Logs, Scope};
use culvert_model::Time;
use culvert_runtime::Service;
use serde_json::{Value, json};

use crate::{arguments, output};

/// An emptied table would otherwise fill the screen.
const MOST_NAMED: usize = 100;

#[derive(clap::Args)]
pub(crate) struct Audit {
    /// Messages received since then: a time, or how long ago [default: all that Kafka holds]
    #[arg(long, value_parser = arguments::moment)]
    since: Option<Time>,
    #[arg(long, value_parser = arguments::moment)]
    until: Option<Time>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Replay {
    #[command(flatten)]
    span: Audit,
    /// Decode the raw messages again, with today's settings, instead of refilling the database
    #[arg(long)]
    decode: bool,
    /// Only this sensor's messages
    #[arg(long)]
    sensor: Option<String>,
    /// Only these records of the raw topic; TO is left out, and may be omitted
    #[arg(long, value_name = "PARTITION:FROM..TO", value_parser = offsets)]
    offsets: Vec<(i32, Range<i64>)>,
    /// Count what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn offsets(text: &str) -> anyhow::Result<(i32, Range<i64>)> {
    let (partition, range) = text.split_once([':', '@']).context("write it as 0:100..200")?;
    let (from, to) = range.split_once("..").unwrap_or((range, ""));
    Ok((partition.parse()?, from.parse()?..if to.is_empty() { i64::MAX } else { to.parse()? }))
}

impl Audit {
    fn scope(&self) -> anyhow::Result<Scope> {
        ensure!(self.until.is_none() || self.since < self.until, "--until must be after --since");
        Ok(Scope { since: self.since, until: self.until, sensor_id: None, offsets: Vec::new() })
    }
}

pub(crate) fn audit(service: &Service, arguments: Audit) -> anyhow::Result<()> {
    service.config.database_url()?;
    let (logs, mut of_messages, mut of_readings) =
        (Logs::open(service, arguments.scope()?)?, Vec::new(), Vec::new());
    let name = |named: &mut Vec<_>, it| named.extend((named.len() < MOST_NAMED).then_some(it));
    let (messages, readings) = std::thread::scope(|threads| {
        let messages = threads.spawn(|| logs.audit_messages(|it| name(&mut of_messages, it)));
        let readings = logs.audit_readings(|it| name(&mut of_readings, it));
        anyhow::Ok((messages.join().expect("it does not panic")?, readings?))
    })?;
    let count = messages.lost + readings.missing + readings.different;
    let differences = Vec::from_iter(of_messages.into_iter().chain(of_readings).take(MOST_NAMED));
    let report = json!({"messages": messages, "readings": readings, "differences": differences});
    output::report(with_limit(report, &logs), arguments.json)?;
    ensure!(
        count == 0,
        "{count} records differ. `culvert replay` refills rows, and with --decode reads messages again"
    );
    Ok(())
}

pub(crate) fn replay(
    service: &Service,
    Replay { span, decode, sensor, offsets, dry_run }: Replay,
) -> anyhow::Result<()> {
    let logs =
        Logs::open(service, Scope { sensor_id: sensor.map(Into::into), offsets, ..span.scope()? })?;
    let repairs = if decode { logs.decode_again(dry_run)? } else { logs.refill(dry_run)? };
    output::report(
        with_limit(json!({if dry_run { "would_change" } else { "changed" }: repairs}), &logs),
        span.json,
    )
}

fn with_limit(mut report: Value, logs: &Logs<'_>) -> Value {
    if let Some(time) = logs.whole_since {
        report["raw_messages_kept_since"] = time.to_string().into();
    }
    report
}
