//! From a change to its topic and payload. A value stays within its level and its JSON string.

use std::borrow::Cow;
use std::sync::LazyLock;

use culvert_model::{Fault, Reject, RejectCode, RowChange};
use culvert_runtime::config::Outbound;
use culvert_runtime::mqtt::Publish;
use culvert_store::UserTable;
use regex::Regex;
use serde_json::{Value, json};

use crate::pgoutput::Change;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{(\$?[\w -]+)\}").expect("the pattern is valid"));

const OF_THE_CHANGE: [&str; 6] = ["$op", "$schema", "$table", "$id", "$time", "$row"];

const USUAL_PAYLOAD: &str =
    r#"{"op":"{$op}","schema":"{$schema}","table":"{$table}","id":"{$id}","columns":"{$row}"}"#;

enum Piece {
    Literal(String),
    /// The named value, as JSON of its own type.
    Json(String),
    /// As the inside of a JSON string.
    Escaped(String),
    Text(String),
}

pub(crate) struct Template<'a> {
    settings: &'a Outbound,
    payload: Vec<Piece>,
}

impl<'a> Template<'a> {
    pub(crate) fn new(settings: &'a Outbound, table: &UserTable) -> Result<Template<'a>, Fault> {
        let unfit = |why: String| Fault::waiting_for(format_args!("table {}", table.name), why);
        let template =
            Template { settings, payload: pieces(settings.payload.as_ref()).map_err(unfit)? };
        template.check(table).map(|()| template).map_err(unfit)
    }

    fn check(&self, table: &UserTable) -> Result<(), String> {
        let publishes = |change| self.settings.operations.contains(&change);
        let remedy = format!(
            "Run ALTER TABLE {} REPLICA IDENTITY FULL, for each partition too, or narrow `operations`",
            table.name
        );
        if !table.is_publishable {
            return Err(
                "it is a view, or unlogged, or other tables inherit from it, so changes would be missed".to_owned()
            );
        }
        // PostgreSQL would refuse the user's own updates and deletes once they were published.
        if (publishes(RowChange::Update) || publishes(RowChange::Delete))
            && !table.columns.iter().any(|it| it.is_in_identity)
        {
            return Err(format!("it has no primary key. {remedy}"));
        }
        let in_payload = self.payload.iter().filter_map(|piece| match piece {
            Piece::Literal(_) => None,
            Piece::Json(name) | Piece::Escaped(name) | Piece::Text(name) => Some(name.as_str()),
        });
        for name in self
            .settings
            .topic
            .level_names()
            .chain(in_payload)
            .filter(|name| !OF_THE_CHANGE.contains(name))
        {
            let column = &table.columns[table.column(name)?];
            if column.is_generated {
                return Err(format!("column {name} is generated, and so is not in the log"));
            } else if publishes(RowChange::Delete) && !column.is_in_identity {
                return Err(format!("a delete would not say what column {name} held. {remedy}"));
            }
        }
        Ok(())
    }

    pub(crate) fn render(&self, change: &Change<'_>) -> Result<Publish, Reject> {
        let mut levels = Vec::new();
        for name in self.settings.topic.level_names() {
            let text = field(change, name)?.text.filter(|text| !text.is_empty());
            levels.push((
                name,
                text.ok_or_else(|| {
                    RejectCode::Incomplete.because(format_args!(
                        "`{name}` is null or empty, and is a level of the topic"
                    ))
                })?,
            ));
        }
        let topic = self
            .settings
            .topic
            .fill(|name| levels.iter().find(|it| it.0 == name).map_or("", |it| &it.1));
        Ok(Publish {
            topic: topic.into(),
            payload: fill(&self.payload, change)?.into(),
            retained: self.settings.retain,
            ..Publish::default()
        })
    }
}

/// The usual payload, which holds all that is known of the change.
pub(crate) fn whole(change: &Change<'_>) -> String {
    pieces(None).ok().and_then(|pieces| fill(&pieces, change).ok()).unwrap_or_default()
}

/// A table, or text that is a JSON object or array, makes JSON. Other text stays text.
fn pieces(payload: Option<&toml::Value>) -> Result<Vec<Piece>, String> {
    let text = match payload {
        None => USUAL_PAYLOAD.to_owned(),
        Some(toml::Value::String(text)) => text.clone(),
        Some(other) => json!(other).to_string(),
    };
    let is_json =
        serde_json::from_str(&text).is_ok_and(|it: Value| it.is_object() || it.is_array());
    if !is_json
        && text
            .trim_start()
            .strip_prefix(['{', '['])
            .is_some_and(|rest| rest.trim_start().starts_with(['"', '{']))
    {
        return Err(
            r#"the payload is not valid JSON; quote each placeholder, as in {"level": "{level}"}"#
                .to_owned(),
        );
    }
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in PLACEHOLDER.captures_iter(&text).filter(|it| !it[1].trim().is_empty()) {
        let (range, name) = (found.get_match().range(), found[1].trim().to_owned());
        let (before, after) = (&text[done..range.start], &text[range.end..]);
        let is_whole_value = is_json
            && before.ends_with('"')
            && !before.ends_with("\\\"")
            && after.strip_prefix('"').is_some_and(|rest| !rest.trim_start().starts_with(':'));
        let quote = usize::from(is_whole_value);
        pieces.push(Piece::Literal(before[..before.len() - quote].to_owned()));
        pieces.push(if is_whole_value {
            Piece::Json(name)
        } else if is_json {
            Piece::Escaped(name)
        } else {
            Piece::Text(name)
        });
        done = range.end + quote;
    }
    pieces.push(Piece::Literal(text[done..].to_owned()));
    Ok(pieces)
}

fn fill(pieces: &[Piece], change: &Change<'_>) -> Result<String, Reject> {
    let mut payload = String::with_capacity(256);
    for piece in pieces {
        match piece {
            Piece::Literal(text) => payload += text,
            Piece::Json(name) => payload += &field(change, name)?.json(),
            Piece::Text(name) => payload += &field(change, name)?.text.unwrap_or_default(),
            Piece::Escaped(name) => {
                let quoted = json!(field(change, name)?.text.unwrap_or_default()).to_string();
                payload += &quoted[1..quoted.len() - 1];
            }
        }
    }
    Ok(payload)
}

struct Field<'a> {
    text: Option<Cow<'a, str>>,
    is_json: bool,
}

impl<'a> Field<'a> {
    fn of_column(type_oid: u32, text: Option<&'a str>) -> Field<'a> {
        const BOOL: u32 = 16;
        const NUMBERS: [u32; 6] = [20, 21, 23, 700, 701, 1700];
        const JSON: [u32; 2] = [114, 3802];
        const TIMES: [u32; 2] = [1114, 1184];
        // NaN and the infinities have no JSON number.
        let is_number = NUMBERS.contains(&type_oid)
            && text.is_some_and(|it| it.ends_with(|c: char| c.is_ascii_digit()));
        let text = text.map(|text| match type_oid {
            BOOL => (if text == "t" { "true" } else { "false" }).into(),
            _ if TIMES.contains(&type_oid) => text.replacen(' ', "T", 1).replace("+00", "Z").into(),
            _ => text.into(),
        });
        Field { text, is_json: is_number || type_oid == BOOL || JSON.contains(&type_oid) }
    }

    fn json(self) -> Cow<'a, str> {
        match self.text {
            Some(text) if self.is_json => text,
            text => json!(text).to_string().into(),
        }
    }
}

fn field<'a>(change: &Change<'a>, name: &str) -> Result<Field<'a>, Reject> {
    let text: Cow<'a, str> = match name {
        "$op" => change.operation.as_str().into(),
        "$schema" => change.relation.schema.as_str().into(),
        "$table" => change.relation.table.as_str().into(),
        "$id" => change.id().into(),
        "$time" => change.committed_at().to_string().into(),
        "$row" => {
            let members = change.values.iter().map(|(column, text)| {
                format!(
                    "{}:{}",
                    json!(column.name),
                    Field::of_column(column.type_oid, *text).json()
                )
            });
            format!("{{{}}}", Vec::from_iter(members).join(",")).into()
        }
        _ => {
            let values = || change.values.iter();
            let found = values()
                .find(|it| it.0.name == name)
                .or_else(|| values().find(|it| it.0.name.eq_ignore_ascii_case(name)));
            let absent = || {
                let hint = "REPLICA IDENTITY FULL keeps large values that an update leaves alone";
                RejectCode::Incomplete.because(format_args!("the log lacks `{name}`; {hint}"))
            };
            return found
                .map(|(column, text)| Field::of_column(column.type_oid, *text))
                .ok_or_else(absent);
        }
    };
    Ok(Field { text: Some(text), is_json: name == "$row" })
}
