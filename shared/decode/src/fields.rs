//! Reads a JSON object as a reading: its time, its position, and the rest as metrics.

use culvert_model::{Reject, RejectCode, Text, Time, TimeSource, Value};
use smallvec::SmallVec;

use crate::context::Context;
use crate::draft::Draft;
use crate::findings::Findings;
use crate::json::Json;
use crate::mapping::Path;
use crate::number::text_or_number;
use crate::roles::{Role, Roles};
use crate::time::Clock;
use crate::{Mapping, limits, position};

/// The members that are not metrics.
pub(crate) type Taken<'j> = SmallVec<[&'j Json<'j>; 8]>;

/// How much text beside buffered entries is copied to each of them.
const LABEL_BYTES: usize = 1024;

/// Fills in what `draft` lacks. Timed entries that the object buffers go straight to `findings`.
pub(crate) fn read<'j>(
    object: &'j Json<'j>,
    mut draft: Draft,
    context: &Context<'j>,
    findings: &mut Findings<'_>,
) -> Result<Draft, Reject> {
    let mapping = context.mapping(&draft.sensor_id);
    let mut fields =
        Fields { object, roles: Roles::of(object), taken: Taken::new(), mapping, context };
    fields.read_sensor_id(&mut draft)?;
    fields.mapping = context.mapping(&draft.sensor_id);
    fields.read_time(&mut draft)?;
    let Fields { roles, mut taken, mapping, .. } = fields;
    if mapping.x.is_none() && draft.position.is_none() {
        draft.position = position::find(&roles, mapping.crs.map(Ok), &mut taken);
    }

    let is_timed = |entry| {
        Roles::of(entry).times().next().is_some()
            || mapping.time.as_ref().is_some_and(|path| path.find(entry).is_some())
    };
    let is_buffer =
        |member: &'j Json<'j>| !member.items().is_empty() && member.items().iter().all(is_timed);
    let buffers: Vec<_> = object.members().iter().filter(|(_, member)| is_buffer(member)).collect();
    taken.extend(buffers.iter().map(|(_, member)| member));
    taken.sort_unstable_by_key(|member| std::ptr::from_ref(*member));
    draft.metrics.reserve(object.members().len().min(limits::METRICS.most));
    match scalar(object) {
        Some(bare) => draft.add(context.level("metric").unwrap_or("value"), bare)?,
        None => {
            Flattener { taken: &taken, draft: &mut draft, path: String::new() }.members(object)?
        }
    }
    if buffers.is_empty() {
        return Ok(draft);
    }

    // With no time of its own, a model's name or a fixed position describes the entries.
    let label_bytes = |(name, value): &(Text, Value)| match value {
        Value::Text(text) if !mapping.reads(name) && !name.eq_ignore_ascii_case("cover_open") => {
            name.len() + text.len()
        }
        _ => LABEL_BYTES,
    };
    let describes =
        draft.time.is_none() && draft.metrics.iter().map(label_bytes).sum::<usize>() < LABEL_BYTES;
    let (labels, position) = if describes {
        (std::mem::take(&mut draft.metrics), draft.position.take())
    } else {
        Default::default()
    };
    for (name, entry) in buffers
        .into_iter()
        .flat_map(|(name, buffer)| buffer.items().iter().map(move |entry| (name, entry)))
    {
        let mut entry = read(entry, Draft::of(draft.sensor_id.clone()), context, findings)?;
        // In `"level": [{"ts": …, "value": 4}]` the series has the name.
        if let [(only, value)] = entry.metrics.as_slice()
            && ["value", "val", "v"].contains(&only.as_str())
        {
            let value = value.clone();
            entry.metrics.clear();
            entry.add(name, value)?;
        }
        let missing: Vec<_> = labels
            .iter()
            .filter(|(label, _)| entry.position_of(label).is_none())
            .cloned()
            .collect();
        entry.metrics.extend(missing);
        entry.position = entry.position.or(position.clone());
        findings.reading(entry, context)?;
    }
    Ok(draft)
}

pub(crate) fn read_into<'j>(
    object: &'j Json<'j>,
    draft: Draft,
    context: &Context<'j>,
    findings: &mut Findings<'_>,
) -> Result<(), Reject> {
    let draft = read(object, draft, context, findings)?;
    findings.reading(draft, context)
}

struct Fields<'j, 'c> {
    object: &'j Json<'j>,
    roles: Roles<'j>,
    taken: Taken<'j>,
    mapping: &'j Mapping,
    context: &'c Context<'j>,
}

impl<'j> Fields<'j, '_> {
    /// Without a mapping the topic's id comes first, and a payload's that differs stays as a metric.
    fn read_sensor_id(&mut self, draft: &mut Draft) -> Result<(), Reject> {
        if let Some(path) = &self.mapping.sensor_id {
            let member = path.find(self.object);
            self.taken.extend(member);
            draft.sensor_id = member.and_then(Json::as_id).or_else(|| self.context.mapped_id(path));
            if draft.sensor_id.is_none() {
                return Err(RejectCode::Incomplete
                    .because(format_args!("there is no sensor id at `{path}`")));
            }
        } else if let Some(member) = self.roles.get(Role::SensorId)
            && let Some(id) = member.as_id()
            && draft
                .sensor_id
                .as_deref()
                .or(self.context.sensor_id())
                .is_none_or(|known| known == id)
        {
            draft.sensor_id = Some(id);
            self.taken.push(member);
        }
        Ok(())
    }

    /// The first usable one of the mapped time, the usual names, and the mapped time further out.
    fn read_time(&mut self, draft: &mut Draft) -> Result<(), Reject> {
        let mut is_given = false;
        let mut time = None;
        match &self.mapping.time {
            Some(Path::Level(name)) => {
                time = self.usable_time(
                    name,
                    &Json::Text(self.context.level(name).unwrap_or_default().into()),
                )?;
                is_given = true;
            }
            Some(path @ Path::Field(name)) if let Some(member) = path.find(self.object) => {
                time = self.usable_time(name, member)?;
                self.taken.extend(time.and(Some(member)));
                is_given = true;
            }
            _ if draft.time.is_some() => {}
            _ => {
                for (name, member) in self.roles.times() {
                    is_given = true;
                    time = self.usable_time(name, member)?;
                    if time.is_some() {
                        self.taken.push(member);
                        break;
                    }
                }
            }
        }
        if let (false, Some(path @ Path::Field(name)), Some(root)) =
            (is_given, &self.mapping.time, self.context.root)
        {
            time =
                path.find(root).map(|outer| self.usable_time(name, outer)).transpose()?.flatten();
        }
        match time {
            Some(time) => draft.time = Some((time, TimeSource::Device)),
            // It stays among the metrics: it may be an uptime, and shows what the clock said.
            None if is_given => draft.flag("time".into(), "unusable".into())?,
            None => {}
        }
        Ok(())
    }

    fn usable_time(&mut self, name: &str, value: &Json<'_>) -> Result<Option<Time>, Reject> {
        let clock = Clock { mapping: self.mapping, received_at: self.context.message.received_at };
        let mut parsed = clock.read(value);
        if let (Ok(None), Some(date), Some(time)) =
            (parsed, self.roles.get(Role::Date), value.as_str())
        {
            parsed = clock.read_text(&format!("{} {time}", date.as_id().unwrap_or_default()));
            self.taken.extend(parsed.is_ok_and(|time| time.is_some()).then_some(date));
        }
        let shown = || value.as_id().unwrap_or_default();
        let ambiguous =
            |why| RejectCode::Ambiguous.because(format_args!("`{name}` {:?} {why}", shown()));
        Ok(parsed.map_err(ambiguous)?.filter(|time| self.context.is_possible(*time)))
    }
}

/// Names nested values by their path, joined with dots.
struct Flattener<'a, 'j> {
    /// Sorted by address.
    taken: &'a [&'j Json<'j>],
    draft: &'a mut Draft,
    /// Empty, or ending in a dot.
    path: String,
}

impl Flattener<'_, '_> {
    fn members(&mut self, container: &Json<'_>) -> Result<(), Reject> {
        for (key, member) in container.members() {
            self.member(key, member)?;
        }
        for (index, item) in container.items().iter().enumerate() {
            self.member(itoa::Buffer::new().format(index), item)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn member(&mut self, key: &str, value: &Json<'_>) -> Result<(), Reject> {
        if self.taken.binary_search_by_key(&std::ptr::from_ref(value), |member| *member).is_ok() {
            return Ok(());
        }
        match scalar(value) {
            Some(scalar) if self.path.is_empty() => self.draft.add(key, scalar),
            scalar => {
                let parent = self.path.len();
                self.path.push_str(key);
                limits::NAME_BYTES.check(self.path.len())?;
                match scalar {
                    Some(scalar) => self.draft.add(&self.path, scalar)?,
                    None => {
                        self.path.push('.');
                        self.members(value)?;
                    }
                }
                self.path.truncate(parent);
                Ok(())
            }
        }
    }
}

#[inline]
pub(crate) fn scalar(value: &Json<'_>) -> Option<Value> {
    match value {
        Json::Bool(flag) => Some(Value::Bool(*flag)),
        Json::Long(number) => Some(Value::Long(*number)),
        Json::Double(number) => Some(Value::Double(*number)),
        Json::Text(text) => Some(text_or_number(text.trim_end_matches('\0'))),
        Json::Null | Json::Array(_) | Json::Object(_) => None,
    }
}
