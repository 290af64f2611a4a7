//! The usual spellings of a time.

use std::sync::LazyLock;
use std::time::Duration;

use culvert_model::Time;
use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use regex::Regex;

use crate::Mapping;
use crate::json::Json;
use crate::number::decimal;

/// Clocks that were never set count from 1970, 1980 or 2000.
const EARLIEST: Time = Time(978_307_200_000_000);

/// A time further ahead would hide every reading until then.
const CLOCK_SKEW: Duration = Duration::from_secs(15 * 60);

const WIDEST_OFFSET: Duration = Duration::from_secs(14 * 3600);

pub(crate) fn is_possible(time: Time, received_at: Time) -> bool {
    (EARLIEST..=received_at + CLOCK_SKEW).contains(&time)
}

/// `Ok(None)` where the value is no time. An error says why it could be either of two.
pub(crate) type Parsed = Result<Option<Time>, &'static str>;

pub(crate) struct Clock<'a> {
    pub(crate) mapping: &'a Mapping,
    pub(crate) received_at: Time,
}

impl Clock<'_> {
    pub(crate) fn read(&self, value: &Json<'_>) -> Parsed {
        match (value, &self.mapping.time_format) {
            (Json::Text(text), _) => self.read_text(text.trim()),
            (Json::Long(digits), Some(_)) => self.read_text(&digits.to_string()),
            (Json::Long(digits), None) => self.read_digits(*digits),
            (Json::Object(_), _) => {
                // Protobuf's, and Firestore's.
                let part =
                    |name| value.get(name).and_then(|part| part.as_id()?.parse::<i64>().ok());
                let micros = part("nanos").or(part("nanoseconds")).unwrap_or(0) / 1000;
                Ok(part("seconds")
                    .map(|seconds| Time(seconds.saturating_mul(1_000_000).saturating_add(micros))))
            }
            (Json::Double(count), _) => Ok(Some(fractional_epoch(*count))),
            _ => Ok(None),
        }
    }

    /// The size of a count since 1970 gives its unit, for any date from 1973 to 5138.
    fn read_digits(&self, digits: i64) -> Parsed {
        Ok(Some(Time(match digits {
            ..100_000_000_000 => digits.saturating_mul(1_000_000),
            20_000_000_000_000..21_000_000_000_000 => {
                return self.read_as("%Y%m%d%H%M%S", &digits.to_string());
            }
            100_000_000_000..100_000_000_000_000 => digits * 1000,
            100_000_000_000_000..100_000_000_000_000_000 => digits,
            _ => digits / 1000,
        })))
    }

    pub(crate) fn read_text(&self, text: &str) -> Parsed {
        if let Some(format) = &self.mapping.time_format
            && let Some(time) = self.read_as(format, text)?
        {
            return Ok(Some(time));
        }
        if let Ok(digits) = text.parse() {
            return self.read_digits(digits);
        }
        if let Ok(time) = text.parse() {
            return Ok(Some(time));
        }
        // A date alone would give a whole day's readings one key.
        if let Ok(local) = text.parse::<DateTime>()
            && text.len() > "2026-03-10".len()
        {
            return self.in_zone(local);
        }
        if let Some(count) = decimal(text) {
            return Ok(Some(fractional_epoch(count)));
        }
        // RFC 2822 takes a zone name that it does not know as UTC.
        let names_zone = ["GMT", "EST", "EDT", "CDT", "MST", "MDT", "PST", "PDT"]
            .iter()
            .any(|zone| text.rsplit(' ').next() == Some(zone));
        if (names_zone || text.ends_with(|c: char| c.is_ascii_digit()))
            && let Ok(zoned) = rfc2822::parse(text)
        {
            return Ok(Some(zoned.timestamp().into()));
        }
        if let Some((_, end)) = text.split_once('/')
            && let Ok(end_of_interval) = end.parse()
        {
            return Ok(Some(end_of_interval));
        }
        self.read_by_hand(text)
    }

    fn read_as(&self, format: &str, text: &str) -> Parsed {
        let Ok(parts) = strtime::parse(format, text) else { return Ok(None) };
        match (parts.to_timestamp(), parts.to_datetime()) {
            (Ok(timestamp), _) => Ok(Some(timestamp.into())),
            (_, Ok(local)) => self.in_zone(local),
            _ => Ok(None),
        }
    }

    /// Dates as people write them: `10.03.2026 8:15`, `3/25/2026 8:15:00 PM`, `10 Mar 2026 08:15 UTC`.
    fn read_by_hand(&self, text: &str) -> Parsed {
        static PARTS: LazyLock<Regex> = LazyLock::new(|| {
            let clock = r"([0-9]{1,2}:[0-9]{2})(:[0-9]{2}(?:[.,][0-9]{1,9})?)?";
            let zone = r"([a-z]{1,5})? ?([-+][0-9:]{1,5})?(?: [a-z]{3,5})?";
            Regex::new(&format!(
                r"(?i)^(.{{6,30}}?)[ ,t_]+{clock} ?([ap]m)? ?{zone}( [0-9]{{4}})?$"
            ))
            .expect("the pattern is valid")
        });
        let Some(parts) = PARTS.captures(text) else { return Ok(None) };
        let part = |index| parts.get(index).map_or("", |part| part.as_str());
        let seconds = if part(3).is_empty() { ":00".into() } else { part(3).replace(',', ".") };
        let clock_format = if part(4).is_empty() { "%H:%M:%S%.f" } else { "%I:%M:%S%.f%p" };
        let clock = format!("{}{seconds}{}", part(2), part(4));
        let Ok(clock) = jiff::civil::Time::strptime(clock_format, clock) else { return Ok(None) };

        let date = format!("{}{}", part(1), part(7));
        if let (Ok(date), Ok(quarters), true) = (
            jiff::civil::Date::strptime("%y/%m/%d", &date),
            part(6).parse::<i32>(),
            text.get(8..9) == Some(","),
        ) {
            // A cellular modem's clock, whose offset counts quarters of an hour.
            let offset = Offset::from_seconds(quarters * 900).ok();
            return Ok(offset
                .and_then(|offset| offset.to_timestamp(date.to_datetime(clock)).ok())
                .map(Time::from));
        }
        let mut found = None;
        for date in
            DATES.iter().filter_map(|format| jiff::civil::Date::strptime(format, &date).ok())
        {
            let local = date.to_datetime(clock);
            let time = match offset(part(5), part(6))? {
                Some(offset) => offset.to_timestamp(local).ok().map(Time::from),
                None => self.in_zone(local)?,
            };
            // 10/03 is 10 March when 3 October is still to come, in any zone.
            match time.filter(|time| is_possible(*time, self.received_at + WIDEST_OFFSET)) {
                Some(time) if found.is_some_and(|other| other != time) => {
                    return Err("may have its day, month or year first; set `time_format`");
                }
                time => found = time.or(found),
            }
        }
        Ok(found)
    }

    fn in_zone(&self, local: DateTime) -> Parsed {
        let zone = self.mapping.time_zone.clone().unwrap_or(TimeZone::UTC);
        let candidates = zone.to_ambiguous_timestamp(local);
        let at = |offset: Offset| offset.to_timestamp(local).ok().map(Time::from);
        let AmbiguousOffset::Fold { before, after } = candidates.offset() else {
            return Ok(candidates.compatible().ok().map(Time::from));
        };
        // The clocks went back. A message sent at once shows which of the two hours is meant.
        match at(after) {
            Some(second) if second > self.received_at + CLOCK_SKEW => Ok(at(before)),
            Some(second) if self.received_at < second + 2 * CLOCK_SKEW => Ok(Some(second)),
            _ => Err("came twice on the night the clocks went back"),
        }
    }
}

const DATES: [&str; 20] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d. %m. %Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%y/%m/%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%a %b %d %Y",
    "%a, %d %b %Y",
];

/// A time as a person typed it into a sheet, where a date alone means its midnight.
pub fn parse_time(
    text: &str,
    format: Option<&str>,
    zone: &TimeZone,
    now: Time,
) -> Result<Time, String> {
    let mut mapping = Mapping::default();
    (mapping.time_format, mapping.time_zone) = (format.map(str::to_owned), Some(zone.clone()));
    let clock = Clock { mapping: &mapping, received_at: now };
    let possible =
        |text: &str| Ok::<_, &str>(clock.read_text(text)?.filter(|time| is_possible(*time, now)));
    match possible(text).transpose().or_else(|| possible(&format!("{text} 00:00")).transpose()) {
        Some(time) => time.map_err(|why| format!("{text:?} {why}")),
        None => Err(format!("{text:?} is no date between 2001 and now")),
    }
}

fn offset(name: &str, digits: &str) -> Result<Option<Offset>, &'static str> {
    const UNKNOWN: &str = "has a zone that names more than one offset; send the offset";
    if !digits.is_empty() {
        let (hours, minutes) = match digits.split_once(':') {
            Some(parts) => parts,
            None if digits.len() > 3 => digits.split_at(digits.len() - 2),
            None => (digits, "0"),
        };
        let number = |text: &str| text.parse::<i32>().map(i32::abs).map_err(|_| UNKNOWN);
        let seconds = number(hours)? * 3600 + number(minutes)? * 60;
        let seconds = if digits.starts_with('-') { -seconds } else { seconds };
        return Offset::from_seconds(seconds).map(Some).map_err(|_| UNKNOWN);
    }
    match name.to_ascii_uppercase().as_str() {
        "" => Ok(None),
        "Z" | "UT" | "UTC" | "GMT" | "WET" => Ok(Some(Offset::UTC)),
        "CET" | "WEST" => Ok(Some(Offset::constant(1))),
        "CEST" | "EET" => Ok(Some(Offset::constant(2))),
        "EEST" => Ok(Some(Offset::constant(3))),
        _ => Err(UNKNOWN),
    }
}

pub(crate) fn fractional_epoch(count: f64) -> Time {
    let micros_per_unit = match count {
        ..1e11 => 1e6,
        1e11..1e14 => 1e3,
        1e14..1e17 => 1.0,
        _ => 1e-3,
    };
    Time((count * micros_per_unit).round() as i64)
}
