//! The usual names of a reading's time, sensor and position.

use crate::json::Json;

/// What a member's name says that it holds.
#[derive(Clone, Copy)]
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
    for byte in name.bytes().filter(|byte| !b"_-@ ".contains(byte)) {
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
pub(crate) struct Roles<'j>([Option<(u8, &'j str, &'j Json<'j>)>; Role::Wrapper as usize + 1]);

impl<'j> Roles<'j> {
    pub(crate) fn of(object: &'j Json<'j>) -> Roles<'j> {
        let mut roles = Roles(Default::default());
        for (name, value) in object.members() {
            let Some((role, rank)) = role(name) else { continue };
            let fits = match (role, value) {
                (_, Json::Null) => false,
                (Role::Place, _) => matches!(value, Json::Object(_)),
                (Role::Wrapper, _) => Roles::of(value).get(Role::Time).is_some(),
                (Role::Crs, _) => true,
                _ => !matches!(value, Json::Object(_) | Json::Array(_)),
            };
            let best = &mut roles.0[role as usize];
            if fits && best.is_none_or(|(best_rank, ..)| rank < best_rank) {
                *best = Some((rank, name, value));
            }
        }
        roles
    }

    pub(crate) fn get(&self, role: Role) -> Option<&'j Json<'j>> {
        self.named(role).map(|(_, value)| value)
    }

    pub(crate) fn named(&self, role: Role) -> Option<(&'j str, &'j Json<'j>)> {
        self.0[role as usize].map(|(_, name, value)| (name, value))
    }

    pub(crate) fn time(&self) -> Option<(&'j str, &'j Json<'j>)> {
        (self.named(Role::Time).or(self.named(Role::Date)))
            .or_else(|| Roles::of(self.get(Role::Wrapper)?).named(Role::Time))
    }
}
