//! Reads a JSON object as a reading: its time, its position, and the rest as metrics.

use std::fmt::Write;

use culvert_model::{Reject, RejectCode, Text, TimeSource, Value};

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
pub(crate) type Taken<'j> = Vec<&'j Json<'j>>;

/// Fills in what `draft` lacks. Timed entries that the object buffers go straight to `findings`;
/// if it holds nothing else, there is no draft.
pub(crate) fn read<'j>(
    object: &'j Json<'j>,
    mut draft: Draft,
    context: &Context<'j>,
    findings: &mut Findings<'_>,
) -> Result<Option<Draft>, Reject> {
    let mapping = context.mapping(&draft.sensor_id);
    let mut fields = Fields {
        object,
        roles: Roles::of(object),
        taken: Taken::with_capacity(4),
        mapping,
        context,
    };
    fields.read_sensor_id(&mut draft)?;
    fields.mapping = context.mapping(&draft.sensor_id);
    fields.read_time(&mut draft)?;
    let Fields { roles, mut taken, mapping, .. } = fields;
    if mapping.x.is_none() && draft.position.is_none() {
        draft.position = position::find(&roles, mapping.crs.map(Ok), &mut taken);
    }

    let mut buffers_entries = false;
    let is_timed = |entry| {
        Roles::of(entry).time().is_some()
            || mapping.time.as_ref().is_some_and(|path| path.find(entry).is_some())
    };
    for (_, member) in object.members() {
        if !member.items().is_empty() && member.items().iter().all(is_timed) {
            for entry in member.items() {
                read_into(entry, Draft::of(draft.sensor_id.clone()), context, findings)?;
            }
            taken.push(member);
            buffers_entries = true;
        }
    }

    draft.metrics.reserve(object.members().len().min(limits::METRICS.most));
    taken.sort_unstable_by_key(|member| std::ptr::from_ref(*member));
    let mut name = match object {
        Json::Object(_) => Text::default(),
        _ => context.level("metric").unwrap_or("value").into(),
    };
    flatten(object, &mut name, &taken, &mut draft)?;
    // Beside buffered entries, text such as the model's name is no reading of its own.
    let is_only_labels = draft.metrics.iter().all(|(_, value)| matches!(value, Value::Text(_)));
    Ok((!(buffers_entries && is_only_labels)).then_some(draft))
}

pub(crate) fn read_into<'j>(
    object: &'j Json<'j>,
    draft: Draft,
    context: &Context<'j>,
    findings: &mut Findings<'_>,
) -> Result<(), Reject> {
    read(object, draft, context, findings)?.map_or(Ok(()), |draft| findings.reading(draft, context))
}

struct Fields<'j, 'c> {
    object: &'j Json<'j>,
    roles: Roles<'j>,
    taken: Taken<'j>,
    mapping: &'j Mapping,
    context: &'c Context<'j>,
}

impl Fields<'_, '_> {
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

    fn read_time(&mut self, draft: &mut Draft) -> Result<(), Reject> {
        let level;
        let (name, value, member) = match &self.mapping.time {
            Some(Path::Level(name)) => {
                level = Json::Text(self.context.level(name).unwrap_or_default().into());
                (name.as_str(), &level, None)
            }
            Some(path @ Path::Field(name)) if let Some(member) = path.find(self.object) => {
                (name.as_str(), member, Some(member))
            }
            _ if draft.time.is_none()
                && let Some((name, member)) = self.roles.time() =>
            {
                (name, member, Some(member))
            }
            Some(path @ Path::Field(name))
                if let Some(outer) = self.context.root.and_then(|root| path.find(root)) =>
            {
                (name.as_str(), outer, None)
            }
            _ => return Ok(()),
        };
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
        let Some(time) = parsed.map_err(ambiguous)?.filter(|time| self.context.is_possible(*time))
        else {
            // It stays among the metrics: it may be an uptime, and shows what the clock said.
            return draft.flag("time".into(), "unusable".into());
        };
        draft.time = Some((time, TimeSource::Device));
        self.taken.extend(member);
        Ok(())
    }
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
