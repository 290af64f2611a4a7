//! Gathers a batch's rows into few statements, without changing what the tables come to.

use std::sync::Arc;

use culvert_store::{Statement, UserRow, UserRows};
use foldhash::HashMap;

/// What a row must not overtake.
pub(crate) struct Order {
    /// Its table and key, if it has one. An earlier row with the same is in an earlier statement.
    pub(crate) key: Option<String>,
    /// It may depend on a row with another key, so all such rows keep their order.
    pub(crate) is_strict: bool,
}

#[derive(Default)]
pub(crate) struct Schedule {
    steps: Vec<UserRows>,
    /// The steps that run each statement, in order.
    by_statement: HashMap<Arc<str>, Vec<usize>>,
    last_of_key: HashMap<String, usize>,
    last_strict: usize,
}

impl Schedule {
    pub(crate) fn add(
        &mut self,
        statement: Arc<Statement>,
        Order { key, is_strict }: Order,
        row: UserRow,
    ) {
        let after_key =
            key.as_ref().and_then(|key| self.last_of_key.get(key)).map_or(0, |last| last + 1);
        let earliest = after_key.max(if is_strict { self.last_strict } else { 0 });
        let steps = self.by_statement.entry(statement.sql.clone()).or_default();
        let step = steps
            .get(steps.partition_point(|step| *step < earliest))
            .copied()
            .unwrap_or(self.steps.len());
        if step == self.steps.len() {
            steps.push(step);
            self.steps.push(UserRows { statement, rows: Vec::new() });
        }
        self.steps[step].rows.push(row);
        self.last_of_key.extend(key.map(|key| (key, step)));
        if is_strict {
            self.last_strict = step;
        }
    }

    pub(crate) fn into_rows(self) -> Vec<UserRows> {
        self.steps
    }
}
