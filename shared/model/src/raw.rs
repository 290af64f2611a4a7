//! The headers that go with an MQTT message's untouched bytes.

use std::num::ParseIntError;

use crate::{Reject, RejectCode, Source, Time};

pub const TOPIC_HEADER: &str = "mqtt_topic";

/// All the rest shares one header, because each costs an allocation on both sides of Kafka.
pub const RECEIPT_HEADER: &str = "culvert";

/// Written as `1 RECEIVED_AT FLAGS SIZE INGRESS ROUTE`, where the 1 is the version.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Receipt<'a> {
    pub received_at: Time,
    pub qos: u8,
    pub duplicate: bool,
    pub retained: bool,
    /// Too large for a topic that its route names. The record holds as much as fits.
    pub oversize: bool,
    /// No message, but ingress saying that it is connected.
    pub tick: bool,
    /// The payload's length when it arrived.
    pub size: usize,
    /// Holds no space.
    pub ingress: &'a str,
    /// Empty when no route matched.
    pub route: &'a str,
}

impl<'a> Receipt<'a> {
    pub fn source(&self) -> Source {
        Source { ingress: self.ingress.into(), received_at: self.received_at }
    }

    pub fn write(&self, header: &mut String) {
        let mut digits = itoa::Buffer::new();
        header.push_str("1 ");
        header.push_str(digits.format(self.received_at.0));
        header.push(' ');
        header.push_str(digits.format(self.qos));
        let flags =
            [('d', self.duplicate), ('r', self.retained), ('o', self.oversize), ('t', self.tick)];
        header.extend(flags.iter().filter(|(_, set)| *set).map(|(letter, _)| letter));
        for field in [digits.format(self.size), self.ingress, self.route] {
            header.push(' ');
            header.push_str(field);
        }
    }

    pub fn parse(header: &'a [u8]) -> Result<Receipt<'a>, Reject> {
        let unreadable = || {
            let header = String::from_utf8_lossy(header);
            RejectCode::Malformed
                .because(format_args!("header `{RECEIPT_HEADER}` is not of version 1: {header:?}"))
        };
        let number = |_: ParseIntError| unreadable();
        let mut fields = str::from_utf8(header).map_err(|_| unreadable())?.splitn(6, [' ']);
        let [Some("1"), Some(time), Some(flags), Some(size), Some(ingress), Some(route)] =
            std::array::from_fn(|_| fields.next())
        else {
            return Err(unreadable());
        };
        let has = |flag: u8| flags.bytes().any(|letter| letter == flag);
        Ok(Receipt {
            received_at: Time(time.parse().map_err(number)?),
            qos: flags.get(..1).unwrap_or_default().parse().map_err(number)?,
            duplicate: has(b'd'),
            retained: has(b'r'),
            oversize: has(b'o'),
            tick: has(b't'),
            size: size.parse().map_err(number)?,
            ingress,
            route,
        })
    }
}
