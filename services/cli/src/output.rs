use std::io::{BufWriter, Write};

use culvert_model::Fault;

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
        true => serde_json::json!({"check": check, "ok": ok, "detail": detail}).to_string(),
        false => format!("{:<6}{check:<17} {detail}", if ok { "ok" } else { "FAIL" }),
    }
}
