use std::collections::BTreeSet;
use std::io::{BufWriter, Write};

use culvert_model::Fault;
use serde_json::{Value, json};

/// Fails, where `println!` would panic, once the reader has gone.
pub(crate) fn lines(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    let mut output = BufWriter::new(std::io::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(output, "{line}"))?;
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
    let text = |value: &Value| match value {
        Value::Null => "-".to_owned(),
        _ => plain(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
    };
    let mut all = Vec::new();
    for (name, section) in
        report.as_object().into_iter().flatten().filter(|(_, it)| **it != json!([]))
    {
        let rows: Vec<Vec<String>> = match section {
            Value::Object(fields) => fields
                .iter()
                .map(|(name, value)| vec![name.replace('_', " "), text(value)])
                .collect(),
            Value::Array(items) if items[0].is_object() => {
                let names: BTreeSet<_> =
                    items.iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
                // What a row is about comes before its figures.
                let mut names = Vec::from_iter(names);
                names.sort_by_key(|name| !items[0][name].is_string());
                let row = |item: &Value| names.iter().map(|name| text(&item[name])).collect();
                [names.iter().map(|name| name.replace('_', " ")).collect()]
                    .into_iter()
                    .chain(items.iter().map(row))
                    .collect()
            }
            Value::Array(items) => items.iter().map(|item| vec![text(item)]).collect(),
            scalar => vec![vec![text(scalar)]],
        };
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
        };
        let padded = |row: &Vec<String>| {
            String::from_iter(
                row.iter().enumerate().map(|(column, cell)| format!("  {cell:0$}", width(column))),
            )
        };
        all.push(name.replace('_', " "));
        all.extend(rows.iter().map(|row| padded(row).trim_end().to_owned()));
    }
    lines(all)
}
