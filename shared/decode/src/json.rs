//! A JSON tree that borrows from the payload and keeps the order of its members.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::sync::LazyLock;

use compact_str::ToCompactString;
use culvert_model::{Reject, RejectCode, Text};
use regex::{Captures, Regex};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::limits;

#[derive(Debug)]
pub(crate) enum Json<'a> {
    Null,
    Bool(bool),
    Long(i64),
    Double(f64),
    Text(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    pub(crate) fn members(&self) -> &[(Cow<'a, str>, Json<'a>)] {
        if let Json::Object(members) = self { members } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Json<'a>] {
        if let Json::Array(items) = self { items } else { &[] }
    }

    /// The member of that name in any letter case, unless it is null.
    pub(crate) fn get(&self, name: &str) -> Option<&Json<'a>> {
        let is_it = |(key, value): &&(Cow<'a, str>, Json<'a>)| {
            key.eq_ignore_ascii_case(name) && !matches!(value, Json::Null)
        };
        self.members().iter().find(is_it).map(|(_, value)| value)
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Json::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_f64(&self) -> Option<f64> {
        match *self {
            Json::Long(number) => Some(number as f64),
            Json::Double(number) => Some(number),
            _ => None,
        }
    }

    /// A string or an integer, as the name of something.
    pub(crate) fn as_id(&self) -> Option<Text> {
        match self {
            Json::Text(text) if !text.trim().is_empty() => Some(text.trim().into()),
            Json::Long(number) => Some(number.to_compact_string()),
            _ => None,
        }
    }
}

/// The payload as text, without the byte-order mark, line end or C terminator around it.
pub fn text(payload: &[u8]) -> Result<Cow<'_, str>, Reject> {
    fn trim(text: &str) -> &str {
        text.trim_matches(|c: char| c == '\0' || c.is_whitespace())
    }
    match encoding_rs::UTF_8.decode(payload) {
        (_, _, true) => Err(RejectCode::Malformed.because("the payload is not UTF-8 text")),
        (Cow::Borrowed(text), ..) => Ok(trim(text).into()),
        (Cow::Owned(text), ..) => Ok(trim(&text).to_owned().into()),
    }
}

/// Parses `text` and hands the tree to `read`.
pub(crate) fn parse<T>(
    text: &str,
    read: impl FnOnce(&Json<'_>) -> Result<T, Reject>,
) -> Result<T, Reject> {
    let seen = Seen::default();
    if let Ok(tree) = tree(text, &seen)
        && !seen.rounded_integer.get()
    {
        return read(&tree);
    }
    limits::NESTING.check(seen.depth.get())?;
    let invalid = |error| RejectCode::Malformed.because(format_args!("not valid JSON: {error}"));
    read(&tree(&with_lossless_numbers(text), &seen).map_err(invalid)?)
}

/// Firmware prints a failed measurement as `nan`, and a SIM's id has more digits than a number.
fn with_lossless_numbers(text: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let string = r#""(?:[^"\\]|\\.)*"?"#;
        let no_number = r"(?i-u:[-+]?\b(?:nan|inf|infinity)\b)";
        let number = r"(-?[0-9]+)([.eE][-+.eE0-9]*)?";
        Regex::new(&format!("{string}|({no_number})|{number}")).expect("the pattern is valid")
    });
    TOKEN.replace_all(text, |token: &Captures<'_>| {
        match (token.get(1), token.get(2), token.get(3)) {
            (Some(_), ..) => "null".to_owned(),
            (_, Some(_), None) if token[0].parse::<i64>().is_err() => format!("\"{}\"", &token[0]),
            _ => token[0].to_owned(),
        }
    })
}

#[derive(Default)]
struct Seen {
    depth: Cell<usize>,
    rounded_integer: Cell<bool>,
}

fn tree<'a>(text: &'a str, seen: &Seen) -> serde_json::Result<Json<'a>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let tree = Node { depth: 0, seen }.deserialize(&mut parser)?;
    parser.end().map(|()| tree)
}

#[derive(Clone, Copy)]
struct Node<'s> {
    depth: usize,
    seen: &'s Seen,
}

impl Node<'_> {
    fn child<E: de::Error>(self) -> Result<Self, E> {
        let depth = self.depth + 1;
        self.seen.depth.set(depth);
        limits::NESTING.check(depth).map_err(E::custom)?;
        Ok(Node { depth, ..self })
    }
}

impl<'a> DeserializeSeed<'a> for Node<'_> {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, from: D) -> Result<Json<'a>, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Node<'_> {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Json<'a>, E> {
        Ok(Json::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json<'a>, E> {
        Ok(Json::Long(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json<'a>, E> {
        Ok(number.try_into().map_or_else(|_| Json::Text(number.to_string().into()), Json::Long))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json<'a>, E> {
        if number.abs() >= i64::MAX as f64 {
            self.seen.rounded_integer.set(true);
        }
        Ok(Json::Double(number))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Json<'a>, E> {
        Ok(Json::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'a>, E> {
        Ok(Json::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Json<'a>, A::Error> {
        let child = self.child()?;
        let mut items = Vec::new();
        while let Some(item) = array.next_element_seed(child)? {
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Json<'a>, A::Error> {
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let child = self.child()?;
        let mut members = Vec::new();
        while let Some(Key(key)) = object.next_key()? {
            if members.is_empty() {
                members.reserve(8);
            }
            members.push((key, object.next_value_seed(child)?));
        }
        Ok(Json::Object(members))
    }
}
