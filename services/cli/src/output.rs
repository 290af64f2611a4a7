use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::pin::pin;

use culvert_model::Fault;
use futures_util::{Stream, TryStreamExt};
use serde_json::{Value, json};

/// Fails, where `println!` would panic, once the reader has gone.
pub(crate) fn lines(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    let mut output = BufWriter::new(std::io::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(output, "{line}"))?;
    Ok(output.flush()?)
}

/// As [`lines`], for more than would fit in memory.
pub(crate) async fn streamed(
    lines: impl Stream<Item = Result<String, Fault>>,
    mut if_none: Option<&str>,
) -> anyhow::Result<()> {
    let mut lines = pin!(lines);
    let mut output = BufWriter::new(std::io::stdout().lock());
    while let Some(line) = lines.try_next().await? {
        writeln!(output, "{line}")?;
        if_none = None;
    }
    if let Some(line) = if_none {
        writeln!(output, "{line}")?;
    }
    Ok(output.flush()?)
}

/// Text from a device or a file must not drive the terminal.
pub(crate) fn plain(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// How one trial of a connection went.
pub(crate) fn outcome(check: &str, result: Result<String, Fault>, as_json: bool) -> String {
    let ok = result.is_ok();
    let detail = result.unwrap_or_else(|fault| match fault {
        Fault::Transient { what, cause } => format!("{what}: {cause}"),
        fatal => fatal.to_string(),
    });
    match as_json {
        true => json!({"check": check, "ok": ok, "detail": detail}).to_string(),
        false => format!("{:<6}{check:<17} {detail}", if ok { "ok" } else { "FAIL" }),
    }
}

/// An object of sections: as one line of JSON, or for people, with a table for each list.
pub(crate) fn report(report: Value, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return lines([report.to_string()]);
    }
    let mut all = Vec::new();
    for (name, section) in report.as_object().into_iter().flatten() {
        if *section != json!([]) {
            all.push(heading(name));
            all.extend(aligned(&table(section)));
        }
    }
    lines(all)
}

fn heading(name: &str) -> String {
    name.replace('_', " ")
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => plain(text),
        other => plain(&other.to_string()),
    }
}

fn table(section: &Value) -> Vec<Vec<String>> {
    match section {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| vec![heading(name), cell(value)]).collect()
        }
        Value::Array(items) if items[0].is_object() => {
            let names: BTreeSet<_> =
                items.iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
            // What a row is about comes before its figures.
            let mut names = Vec::from_iter(names);
            names.sort_by_key(|name| !items[0][name].is_string());
            let mut rows = vec![Vec::from_iter(names.iter().map(|name| heading(name)))];
            for item in items {
                rows.push(names.iter().map(|name| cell(&item[name])).collect());
            }
            rows
        }
        Value::Array(items) => items.iter().map(|item| vec![cell(item)]).collect(),
        scalar => vec![vec![cell(scalar)]],
    }
}

fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
    };
    let padded = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("  {cell:0$}", width(at)));
        String::from_iter(cells).trim_end().to_owned()
    };
    rows.iter().map(padded).collect()
}
