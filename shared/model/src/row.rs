//! What happens to a row of a user's own table.

use serde::Deserialize;

/// What a message does.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowOperation {
    #[default]
    Insert,
    Upsert,
    Delete,
}

/// What the database says has happened.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowChange {
    Insert,
    Update,
    Delete,
}

impl RowChange {
    pub fn all() -> Vec<RowChange> {
        vec![RowChange::Insert, RowChange::Update, RowChange::Delete]
    }

    pub fn as_str(self) -> &'static str {
        match self {
            RowChange::Insert => "insert",
            RowChange::Update => "update",
            RowChange::Delete => "delete",
        }
    }
}
