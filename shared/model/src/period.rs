use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, civil};
use serde::Deserialize;

/// A length of time, written `90s`, `4h`, `35 days`, `2y` or `PT15M`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Period, String> {
        // Months and years are measured from the start of a leap year, so none comes out short.
        let length = text
            .trim()
            .to_lowercase()
            .parse::<Span>()
            .and_then(|span| span.to_duration(civil::date(2024, 1, 1)));
        let positive = length
            .ok()
            .and_then(|length| Duration::try_from(length).ok())
            .filter(|length| !length.is_zero());
        positive
            .map(Period)
            .ok_or_else(|| format!("{text:?} is no length of time; write it as 90s, 4h or 35d"))
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Period, String> {
        text.parse()
    }
}
