//! The usual names of a reading's time, sensor and position.

use std::borrow::Cow;

use crate::json::Json;

/// What a member's name says that it holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Time,
    Date,
    SensorId,
    Lon,
    Lat,
    Easting,
    Northing,
    X,
    Y,
    Crs,
    /// An object that holds the position.
    Place,
    /// An object that holds the reading, and perhaps its time.
    Wrapper,
}

/// The role of a name, in any case and with any separators, and its rank among that role's names.
pub(crate) fn role(name: &str) -> Option<(Role, u8)> {
    let mut folded = [0; 16];
    let mut length = 0;
    for byte in name.bytes().filter(|byte| !matches!(byte, b'_' | b'-' | b'@' | b' ')) {
        *folded.get_mut(length)? = byte.to_ascii_lowercase();
        length += 1;
    }
    Some(match &folded[..length] {
        b"observedat" | b"phenomenontime" | b"measuredat" | b"dateobserved" | b"eventtime"
        | b"sampletime" | b"sampledat" | b"recordedat" => (Role::Time, 0),
        b"ts" | b"timestamp" | b"tst" | b"timestampms" | b"tsms" | b"timestamputc" => {
            (Role::Time, 1)
        }
        b"time" | b"datetime" | b"epoch" | b"unixtime" | b"timeutc" => (Role::Time, 2),
        b"lastseen" | b"resulttime" | b"createdat" => (Role::Time, 3),
        b"date" => (Role::Date, 0),
        b"sensorid" => (Role::SensorId, 0),
        b"deviceid" | b"assetid" | b"deveui" => (Role::SensorId, 1),
        b"lon" | b"lng" | b"long" | b"longitude" => (Role::Lon, 0),
        b"lat" | b"latitude" => (Role::Lat, 0),
        b"gpslon" | b"gpslng" | b"gpslongitude" => (Role::Lon, 1),
        b"gpslat" | b"gpslatitude" => (Role::Lat, 1),
        b"easting" => (Role::Easting, 0),
        b"northing" => (Role::Northing, 0),
        b"x" => (Role::X, 0),
        b"y" => (Role::Y, 0),
        b"crs" | b"srid" | b"epsg" => (Role::Crs, 0),
        b"location" | b"position" | b"geometry" | b"gps" | b"gnss" | b"geo" | b"loc" | b"pos"
        | b"coords" | b"coordinates" => (Role::Place, 0),
        b"data" | b"payload" | b"values" | b"telemetry" | b"reading" | b"measurement" | b"meta"
        | b"metadata" | b"header" => (Role::Wrapper, 0),
        _ => return None,
    })
}

/// The best-ranked member of an object for each role.
#[derive(Clone, Copy)]
pub(crate) struct Roles<'j> {
    members: &'j [(Cow<'j, str>, Json<'j>)],
    /// A rank, and an index into `members`.
    best: [Option<(u8, u32)>; Role::Wrapper as usize + 1],
}

impl<'j> Roles<'j> {
    pub(crate) fn of(object: &'j Json<'j>) -> Roles<'j> {
        let mut roles = Roles { members: object.members(), best: Default::default() };
        for (index, (name, value)) in (0..).zip(object.members()) {
            let Some((role, rank)) = role(name).filter(|(role, _)| role.fits(value)) else {
                continue;
            };
            let best = &mut roles.best[role as usize];
            if best.is_none_or(|(best_rank, _)| rank < best_rank) {
                *best = Some((rank, index));
            }
        }
        roles
    }

    pub(crate) fn get(&self, role: Role) -> Option<&'j Json<'j>> {
        self.named(role).map(|(_, value)| value)
    }

    fn named(&self, role: Role) -> Option<(&'j str, &'j Json<'j>)> {
        let (name, value) = &self.members[self.best[role as usize]?.1 as usize];
        Some((name, value))
    }

    /// The objects that the reading may be wrapped in.
    pub(crate) fn wrappers(self) -> impl Iterator<Item = Roles<'j>> {
        self.all(Role::Wrapper).map(|(_, wrapper)| Roles::of(wrapper))
    }

    /// Every member that may be the time, best first.
    pub(crate) fn times(self) -> impl Iterator<Item = (&'j str, &'j Json<'j>)> {
        let wrapped = self.wrappers().filter_map(|wrapper| wrapper.named(Role::Time));
        (self
            .named(Role::Time)
            .into_iter()
            .chain(self.all(Role::Time))
            .chain(self.named(Role::Date)))
        .chain(wrapped)
    }

    fn all(self, wanted: Role) -> impl Iterator<Item = (&'j str, &'j Json<'j>)> {
        let members = if self.best[wanted as usize].is_some() { self.members } else { &[] };
        (members.iter().map(|(name, value)| (name.as_ref(), value))).filter(move |(name, value)| {
            role(name).is_some_and(|(role, _)| role == wanted && role.fits(value))
        })
    }
}

impl Role {
    fn fits(self, value: &Json<'_>) -> bool {
        match (self, value) {
            (_, Json::Null | Json::Array(_)) => false,
            (Role::Place | Role::Wrapper, _) => matches!(value, Json::Object(_)),
            (Role::Time, Json::Object(_)) => value.get("seconds").is_some(),
            (_, Json::Object(_)) => self == Role::Crs,
            _ => true,
        }
    }
}
