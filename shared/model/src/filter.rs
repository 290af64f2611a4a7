use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// An MQTT topic filter whose single-level wildcards may have names, as in `city/{asset_id}/#`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Filter {
    /// The group of a `$share/GROUP/…` subscription.
    share: Option<String>,
    levels: Vec<Level>,
}

#[derive(Clone, Debug, PartialEq)]
enum Level {
    Literal(String),
    Any { name: Option<String> },
    Rest,
}

impl Filter {
    pub fn matches(&self, topic: &str) -> bool {
        if topic.starts_with('$') && !matches!(self.levels[0], Level::Literal(_)) {
            return false;
        }
        let mut rest = Some(topic.as_bytes());
        for level in &self.levels {
            let after = match (level, rest) {
                (Level::Rest, _) => return true,
                (_, None) => return false,
                (Level::Literal(literal), Some(rest)) => rest.strip_prefix(literal.as_bytes()),
                (Level::Any { .. }, Some(rest)) => {
                    rest.get(rest.iter().take_while(|byte| **byte != b'/').count()..)
                }
            };
            rest = match after {
                Some([]) => None,
                Some([b'/', rest @ ..]) => Some(rest),
                _ => return false,
            };
        }
        rest.is_none()
    }

    /// Which level is written `{name}`.
    pub fn level_named(&self, name: &str) -> Option<usize> {
        let is_it = |level: &Level| matches!(level, Level::Any { name: Some(its) } if its == name);
        self.levels.iter().position(is_it)
    }

    /// The filter as a broker takes it.
    pub fn subscription(&self) -> String {
        self.spell(|_| "+".to_owned())
    }

    /// Whether it becomes a topic once its named levels are filled in.
    pub fn is_template(&self) -> bool {
        let is_fillable =
            |level: &Level| matches!(level, Level::Literal(_) | Level::Any { name: Some(_) });
        !self.is_shared() && self.levels.iter().all(is_fillable)
    }

    pub fn level_names(&self) -> impl Iterator<Item = &str> {
        self.levels.iter().filter_map(|level| {
            if let Level::Any { name } = level { name.as_deref() } else { None }
        })
    }

    pub fn fill<'v>(&self, value: impl Fn(&str) -> &'v str) -> String {
        self.spell(|name| Filter::level_of(value(name)))
    }

    /// Whatever in a value would add a level or a wildcard, or be refused, is percent-encoded.
    pub fn level_of(value: &str) -> String {
        let mut level = String::new();
        for (index, c) in value.char_indices() {
            let is_noncharacter =
                matches!(c, '\u{fdd0}'..='\u{fdef}') || c as u32 & 0xfffe == 0xfffe;
            if "/+#%".contains(c) || (index == 0 && c == '$') || c.is_control() || is_noncharacter {
                level.extend(c.to_string().bytes().map(|byte| format!("%{byte:02X}")));
            } else {
                level.push(c);
            }
        }
        level
    }

    pub fn is_shared(&self) -> bool {
        self.share.is_some()
    }

    /// The same topics, outside any shared group.
    pub fn unshared(&self) -> String {
        Filter { share: None, ..self.clone() }.subscription()
    }

    fn spell(&self, named: impl Fn(&str) -> String) -> String {
        let share = self.share.iter().map(|group| format!("$share/{group}"));
        let levels = self.levels.iter().map(|level| match level {
            Level::Literal(literal) => literal.clone(),
            Level::Any { name: Some(name) } => named(name),
            Level::Any { name: None } => "+".to_owned(),
            Level::Rest => "#".to_owned(),
        });
        share.chain(levels).collect::<Vec<_>>().join("/")
    }

    /// Filters that match at least what these do, and of which no two match one topic.
    /// A broker sends a message once for each subscription that matches it.
    pub fn disjoint<'a>(filters: impl IntoIterator<Item = &'a Filter>) -> Vec<Filter> {
        let mut merged: Vec<Filter> = Vec::new();
        for filter in filters {
            let mut filter = filter.clone();
            while let Some((index, wider)) = (merged.iter().enumerate())
                .find_map(|(index, other)| Some((index, filter.widened_to(other)?)))
            {
                merged.remove(index);
                filter = wider;
            }
            merged.push(filter);
        }
        merged
    }

    pub fn overlaps(&self, other: &Filter) -> bool {
        self.widened_to(other).is_some()
    }

    /// The narrowest filter that covers both, if some topic matches both.
    fn widened_to(&self, other: &Filter) -> Option<Filter> {
        let is_system =
            |f: &Filter| matches!(&f.levels[0], Level::Literal(first) if first.starts_with('$'));
        if is_system(self) != is_system(other) {
            return None;
        }
        let mut levels = Vec::new();
        for index in 0.. {
            levels.push(match (self.levels.get(index), other.levels.get(index)) {
                (None, None) => break,
                (Some(Level::Rest), _) | (_, Some(Level::Rest)) => Level::Rest,
                (None, _) | (_, None) => return None,
                (Some(Level::Literal(a)), Some(Level::Literal(b))) => {
                    (a == b).then(|| Level::Literal(a.clone()))?
                }
                _ => Level::Any { name: None },
            });
            if levels.last() == Some(&Level::Rest) {
                break;
            }
        }
        Some(Filter { share: self.share.clone().or(other.share.clone()), levels })
    }
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Filter, String> {
        let refuse = |why: &str| Err(format!("filter {text:?} {why}"));
        let (share, path) = match text.strip_prefix("$share/").map(|rest| rest.split_once('/')) {
            Some(Some((group, path))) => (Some(group.to_owned()), path),
            Some(None) => return refuse("must read $share/GROUP/FILTER"),
            None => (None, text),
        };
        if path.is_empty() || path.contains('\0') || text.len() > usize::from(u16::MAX) {
            return refuse("must be 1 to 65,535 bytes long, with no NUL");
        }
        let mut filter = Filter { share, levels: Vec::new() };
        for part in path.split('/') {
            let name = part.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            let level = match (part, name) {
                _ if filter.levels.last() == Some(&Level::Rest) => {
                    return refuse("may have # only as its last level");
                }
                ("#", _) => Level::Rest,
                ("+", _) => Level::Any { name: None },
                _ if name.unwrap_or(part).contains(['+', '#', '{', '}']) => {
                    return refuse("has a wildcard or {name} that is not a whole level");
                }
                (_, Some(name)) if filter.level_named(name).is_some() => {
                    return refuse("uses one level name twice");
                }
                (_, Some(name)) => Level::Any { name: Some(name.to_owned()) },
                (_, None) => Level::Literal(part.to_owned()),
            };
            filter.levels.push(level);
        }
        Ok(filter)
    }
}

impl TryFrom<String> for Filter {
    type Error = String;

    fn try_from(text: String) -> Result<Filter, String> {
        text.parse()
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell(|name| format!("{{{name}}}")))
    }
}
