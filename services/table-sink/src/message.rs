//! Values in a message, as the JSON text that the device wrote, so that no digit is lost.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use culvert_decode::{Message, Path, limits, payload_text};
use culvert_model::{Filter, Reject, RejectCode, Text};
use serde_json::value::RawValue;

type Members<'a> = BTreeMap<Text, &'a RawValue>;

pub(crate) struct Parts<'a> {
    pub(crate) message: Message<'a>,
    /// The payload is parsed once, and only if a mapping looks inside it.
    root: OnceCell<Result<(&'a RawValue, Members<'a>), Reject>>,
}

impl<'a> Parts<'a> {
    pub(crate) fn new(message: Message<'a>) -> Parts<'a> {
        Parts { message, root: OnceCell::new() }
    }

    fn root(&self) -> Result<&(&'a RawValue, Members<'a>), Reject> {
        let parse = || {
            limits::PAYLOAD_BYTES.check(self.message.payload.len())?;
            let Cow::Borrowed(text) = payload_text(self.message.payload)? else {
                return Err(RejectCode::Malformed.because("the payload is not UTF-8 text"));
            };
            let invalid =
                |error| RejectCode::Malformed.because(format_args!("not valid JSON: {error}"));
            serde_json::from_str(text).map(|root| (root, members(root))).map_err(invalid)
        };
        self.root.get_or_init(parse).as_ref().map_err(Reject::clone)
    }

    pub(crate) fn json(&self) -> Result<&'a str, Reject> {
        Ok(self.root()?.0.get())
    }

    /// `None` if the message lacks it, which is not the same as `null`.
    pub(crate) fn find(
        &self,
        path: &Path,
        filter: &Filter,
    ) -> Result<Option<Cow<'a, str>>, Reject> {
        let name = match path {
            Path::Level(name) => {
                let level = filter
                    .level_named(name)
                    .and_then(|index| self.message.topic.split('/').nth(index));
                return Ok(level.map(|level| quoted(level).into()));
            }
            Path::Field(name) if name.is_empty() => {
                return self.json().map(|json| Some(json.into()));
            }
            Path::Field(name) => name,
        };
        let (top, mut steps) = (&self.root()?.1, name.split('.'));
        let nested = || {
            let first = member(top, steps.next()?)?;
            steps.try_fold(first, |value, step| member(&members(value), step))
        };
        Ok(member(top, name).or_else(nested).map(|value| value.get().into()))
    }
}

pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// An array's items are named by their indexes.
fn members(value: &RawValue) -> Members<'_> {
    match value.get().as_bytes().first() {
        Some(b'{') => serde_json::from_str(value.get()).unwrap_or_default(),
        Some(b'[') => {
            let items: Vec<_> = serde_json::from_str(value.get()).unwrap_or_default();
            items
                .into_iter()
                .enumerate()
                .map(|(index, item)| (index.to_string().into(), item))
                .collect()
        }
        _ => Members::new(),
    }
}

fn member<'a>(members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
    let in_any_case =
        || members.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    members.get(name).or_else(in_any_case).copied()
}
