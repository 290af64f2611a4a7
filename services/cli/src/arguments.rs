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
    moment_beside(clock::now(), Side::Before, text)
}

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Before,
    After,
}

/// A time of day is the nearest on that side of `anchor`, and a duration counts from it.
pub(crate) fn moment_beside(anchor: Time, side: Side, text: &str) -> anyhow::Result<Time> {
    if let Ok(instant) = text.parse() {
        return Ok(instant);
    }
    let zone = TimeZone::system();
    let local = match (text.parse::<DateTime>(), text.parse::<jiff::civil::Time>()) {
        (Ok(local), _) => local,
        (_, Ok(of_day)) if text.contains(':') => {
            let then = zone.to_datetime(Timestamp::from_microsecond(anchor.0)?);
            let date = match (side, of_day <= then.time()) {
                (Side::Before, false) => then.date().yesterday()?,
                (Side::After, true) => then.date().tomorrow()?,
                _ => then.date(),
            };
            date.to_datetime(of_day)
        }
        _ => {
            let distance =
                duration(text).ok().context("write it as 2026-03-10T02:00Z, 02:00 or 4h")?;
            return Ok(match side {
                Side::Before => anchor - distance,
                Side::After => anchor + distance,
            });
        }
    };
    Ok(zone.to_timestamp(local)?.into())
}
