use std::fmt;

use serde::Deserialize;

use crate::json::Json;

/// Where a value is: `{level}` of the topic, or `$.a.b[0]` in the payload.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Path {
    Level(String),
    /// Spelt as a flattened metric is: `a.b.0`.
    Field(String),
}

impl Path {
    pub(crate) fn find<'j>(&self, object: &'j Json<'j>) -> Option<&'j Json<'j>> {
        let Path::Field(name) = self else { return None };
        let step = |node: &'j Json<'j>, step: &str| {
            node.get(step).or_else(|| node.items().get(step.parse::<usize>().ok()?))
        };
        object.get(name).or_else(|| name.split('.').try_fold(object, step))
    }
}

pub(super) fn field_name(path: &str) -> Result<String, String> {
    let Some(steps) = path.strip_prefix('$') else { return Ok(path.to_owned()) };
    if steps.contains("..") || steps.contains(['*', '?']) {
        return Err(format!("path {path:?} may have only names and indexes, as in $.a.b[0]"));
    }
    Ok(steps.replace('[', ".").replace([']', '\'', '"'], "").trim_start_matches('.').to_owned())
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(path: String) -> Result<Path, String> {
        match path.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(level) => Ok(Path::Level(level.to_owned())),
            None => field_name(&path).map(Path::Field),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Path::Level(name) => write!(f, "{{{name}}}"),
            Path::Field(name) => f.write_str(name),
        }
    }
}
