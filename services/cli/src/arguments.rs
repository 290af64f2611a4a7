//! Values that several commands take.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// `90s`, `4h`, `2 days` or `PT15M`.
pub(crate) fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours())?.try_into()?)
}
