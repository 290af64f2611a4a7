//! Values that several commands take.

use std::time::Duration;

use anyhow::Context;
use culvert_model::{Period, Time};
use culvert_runtime::clock;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    text.parse().map(|Period(duration)| duration)
}

pub(crate) fn threshold(text: &str) -> anyhow::Result<(String, f64)> {
    let (name, value) = text.split_once('=').context("write it as NAME=NUMBER")?;
    Ok((name.trim().to_owned(), value.trim().parse()?))
}

/// A [`moment`] that has come.
pub(crate) fn past(text: &str) -> anyhow::Result<Time> {
    let time = moment(text)?;
    anyhow::ensure!(time <= clock::now() + Duration::from_secs(60), "{time} is in the future");
    Ok(time)
}

/// An instant in RFC 3339, a date or time in this machine's zone, or a [`duration`] ago.
pub(crate) fn moment(text: &str) -> anyhow::Result<Time> {
    if let Ok(instant) = text.parse() {
        return Ok(instant);
    }
    let (now, zone) = (clock::now(), TimeZone::system());
    let local = match (text.parse::<DateTime>(), text.parse::<jiff::civil::Time>()) {
        (Ok(local), _) => local,
        // The last time that the clock said so.
        (_, Ok(of_day)) if text.contains(':') => {
            let today = zone.to_datetime(Timestamp::from_microsecond(now.0)?);
            (if of_day <= today.time() { today.date() } else { today.date().yesterday()? })
                .to_datetime(of_day)
        }
        _ => {
            return Ok(
                now - duration(text).ok().context("write it as 2026-03-10T02:00Z, 02:00 or 4h")?
            );
        }
    };
    Ok(zone.to_timestamp(local)?.into())
}
