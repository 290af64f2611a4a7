//! Reads a JSON object as a reading: its time, its position, and the rest as metrics.

use std::fmt::Write;

use culvert_model::{Metrics, Reject, RejectCode, Text, TimeSource, Value};

use crate::draft::{Context, Draft, Drafts};
use crate::json::Json;
use crate::number::text_or_number;
use crate::{limits, position};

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
fn role(name: &str) -> Option<(Role, u8)> {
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

    fn named(&self, role: Role) -> Option<(&'j str, &'j Json<'j>)> {
        self.0[role as usize].map(|(_, name, value)| (name, value))
    }

    fn time(&self) -> Option<(&'j str, &'j Json<'j>)> {
        (self.named(Role::Time).or(self.named(Role::Date)))
            .or_else(|| Roles::of(self.get(Role::Wrapper)?).named(Role::Time))
    }
}

/// The members that are not metrics.
pub(crate) type Taken<'j> = Vec<&'j Json<'j>>;

/// Adds the object's reading to `drafts`, after those of any timed entries that it buffers.
pub(crate) fn read<'j>(
    object: &'j Json<'j>,
    mut draft: Draft,
    context: &Context<'_>,
    drafts: &mut Drafts,
) -> Result<(), Reject> {
    let roles = Roles::of(object);
    let mut taken = Taken::with_capacity(4);
    read_sensor_id(&roles, &mut draft, context, &mut taken);
    read_time(&roles, &mut draft, context, &mut taken)?;
    let crs = context.route.mapping.crs.map(Ok);
    draft.position = position::find(&roles, crs, &mut taken).or(draft.position);

    let mut buffers_entries = false;
    for (_, member) in object.members() {
        let is_timed = |entry| Roles::of(entry).time().is_some();
        if !member.items().is_empty() && member.items().iter().all(is_timed) {
            for entry in member.items() {
                let sensor_id = draft.sensor_id.clone();
                read(entry, Draft { sensor_id, ..Draft::default() }, context, drafts)?;
            }
            taken.push(member);
            buffers_entries = true;
        }
    }

    draft.metrics = Metrics::with_capacity(object.members().len().min(limits::METRICS.most));
    taken.sort_unstable_by_key(|member| std::ptr::from_ref(*member));
    flatten(object, &mut Text::default(), &taken, &mut draft)?;
    // Beside buffered entries, text such as the model's name is no reading of its own.
    if buffers_entries && draft.metrics.iter().all(|(_, value)| matches!(value, Value::Text(_))) {
        return Ok(());
    }
    drafts.push(draft)
}

/// The topic's id comes first; a payload's that differs from it stays as a metric.
fn read_sensor_id<'j>(
    roles: &Roles<'j>,
    draft: &mut Draft,
    context: &Context<'_>,
    taken: &mut Taken<'j>,
) {
    let Some(member) = roles.get(Role::SensorId) else { return };
    let Some(id) = member.as_id() else { return };
    if draft.sensor_id.as_deref().or(context.sensor_id()).is_none_or(|known| known == id) {
        draft.sensor_id = Some(id);
        taken.push(member);
    }
}

fn read_time<'j>(
    roles: &Roles<'j>,
    draft: &mut Draft,
    context: &Context<'_>,
    taken: &mut Taken<'j>,
) -> Result<(), Reject> {
    let Some((name, value)) = roles.time() else { return Ok(()) };
    let clock = context.clock();
    let mut parsed = clock.read(value);
    if let (Ok(None), Some(date), Some(time)) = (parsed, roles.get(Role::Date), value.as_str()) {
        parsed = clock.read_text(&format!("{} {time}", date.as_id().unwrap_or_default()));
        taken.extend(parsed.is_ok_and(|time| time.is_some()).then_some(date));
    }
    let shown = || value.as_id().unwrap_or_default();
    let ambiguous =
        |why| RejectCode::Ambiguous.because(format_args!("`{name}` {:?} {why}", shown()));
    match parsed.map_err(ambiguous)?.filter(|time| context.is_possible(*time)) {
        Some(time) => {
            draft.time = Some((time, TimeSource::Device));
            taken.push(value);
        }
        // It stays among the metrics: it may be an uptime, and shows what the clock said.
        None => drop(draft.flags.insert("time", "unusable".into())),
    }
    Ok(())
}

/// Joins nested names with dots. `taken` is sorted by address.
fn flatten(
    value: &Json<'_>,
    name: &mut Text,
    taken: &Taken<'_>,
    draft: &mut Draft,
) -> Result<(), Reject> {
    if taken.binary_search_by_key(&std::ptr::from_ref(value), |member| *member).is_ok() {
        return Ok(());
    }
    if let Some(scalar) = scalar(value) {
        return draft.add(name.clone(), scalar);
    }
    limits::NAME_BYTES.check(name.len())?;
    if !name.is_empty() {
        name.push('.');
    }
    let prefix = name.len();
    for (key, member) in value.members() {
        name.truncate(prefix);
        name.push_str(key);
        flatten(member, name, taken, draft)?;
    }
    for (index, item) in value.items().iter().enumerate() {
        name.truncate(prefix);
        write!(name, "{index}").expect("writing to memory succeeds");
        flatten(item, name, taken, draft)?;
    }
    Ok(())
}

pub(crate) fn scalar(value: &Json<'_>) -> Option<Value> {
    match value {
        Json::Bool(flag) => Some(Value::Bool(*flag)),
        Json::Long(number) => Some(Value::Long(*number)),
        Json::Double(number) => Some(Value::Double(*number)),
        Json::Text(text) => Some(text_or_number(text)),
        Json::Null | Json::Array(_) | Json::Object(_) => None,
    }
}
