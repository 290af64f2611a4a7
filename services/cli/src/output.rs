use std::io::{BufWriter, Write};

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
