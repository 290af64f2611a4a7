//! The user's own tables. Names come quoted from the catalogue, and values cross as one parameter.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use culvert_model::{Fault, OrWait, Rejected, RowOperation};
use serde::Deserialize;
use tokio_postgres::Error;
use tokio_postgres::types::{Json, Type};

use crate::connect::DATABASE;
use crate::{Database, Written};

#[derive(Deserialize)]
pub struct UserTable {
    /// With its schema, and quoted.
    pub name: String,
    pub columns: Vec<UserColumn>,
    /// One row can depend on another, through a foreign key, a second unique index or a trigger.
    pub is_order_sensitive: bool,
    /// It is no view, is logged, and has no heirs such as a hypertable's chunks.
    pub is_publishable: bool,
}

#[derive(Deserialize)]
pub struct UserColumn {
    pub name: String,
    quoted: String,
    pub sql_type: String,
    /// Without its length, and under any domain: `int4`, `timestamptz`, `geometry`.
    pub base_type: String,
    pub base_oid: u32,
    /// Of a geometry that has one, as in `Point`.
    pub shape: Option<String>,
    pub srid: Option<i32>,
    /// It may not be null, and has no default.
    pub is_required: bool,
    pub is_generated: bool,
    /// A deletion still says what it held.
    pub is_in_identity: bool,
}

pub struct Statement {
    pub sql: Arc<str>,
    /// Does the same in two thirds of the time, and fails if a key is there already.
    pub(crate) for_new_keys: Option<String>,
    /// Its last rows met stored keys, so the next probably will.
    pub(crate) expects_repeats: AtomicBool,
}

pub struct UserRows {
    pub statement: Arc<Statement>,
    pub rows: Vec<UserRow>,
}

pub struct UserRow {
    /// An object whose members are `c0`, `c1` and so on, by the columns' places in the table.
    pub json: String,
    /// What is set aside, with a reason, if the table refuses the row.
    pub message: Arc<Rejected>,
    /// The mapping that made it.
    pub part: Arc<str>,
}

impl UserTable {
    /// Its place. Letter case decides only between two columns that differ in nothing else.
    pub fn column(&self, name: &str) -> Result<usize, String> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        (names()
            .position(|it| it == name)
            .or_else(|| names().position(|it| it.eq_ignore_ascii_case(name))))
        .ok_or_else(|| {
            format!(
                "{} has no column {name:?}; it has {}",
                self.name,
                Vec::from_iter(names()).join(", ")
            )
        })
    }

    /// It names only `columns`, so the others keep their value or take their default.
    pub fn statement(
        &self,
        operation: RowOperation,
        columns: &[usize],
        key: &[usize],
    ) -> Statement {
        let list = |places: &[usize], separator, spell: &dyn Fn(usize, &UserColumn) -> String| {
            Vec::from_iter(places.iter().map(|at| spell(*at, &self.columns[*at]))).join(separator)
        };
        let names = |places| list(places, ", ", &|_, column| column.quoted.clone());
        let rows = format!(
            "json_to_recordset($1::json) AS r ({})",
            list(columns, ", ", &|at, it| format!("c{at} {}", it.sql_type))
        );
        let (table, others) =
            (&self.name, Vec::from_iter(columns.iter().copied().filter(|at| !key.contains(at))));
        let insert = format!("INSERT INTO {table} ({}) SELECT * FROM {rows}", names(columns));
        let same_key = list(key, " AND ", &|at, it| format!("t.{} = r.c{at}", it.quoted));
        // A trigger would see the rows of a failed try too.
        let is_worth_trying =
            operation == RowOperation::Insert && !key.is_empty() && !self.is_order_sensitive;
        let for_new_keys = is_worth_trying.then(|| insert.clone());
        let sql = match operation {
            RowOperation::Delete => format!("DELETE FROM {table} t USING {rows} WHERE {same_key}"),
            // ON CONFLICT would refuse the partial row before it found the stored one.
            RowOperation::Upsert
                if (0..)
                    .zip(&self.columns)
                    .any(|(at, it)| it.is_required && !columns.contains(&at)) =>
            {
                let updates = list(&others, ", ", &|at, it| format!("{} = r.c{at}", it.quoted));
                let matched = if others.is_empty() {
                    "DO NOTHING".to_owned()
                } else {
                    format!("UPDATE SET {updates}")
                };
                let values = list(columns, ", ", &|at, _| format!("r.c{at}"));
                format!(
                    "MERGE INTO {table} t USING {rows} ON {same_key} WHEN MATCHED THEN {matched} WHEN NOT MATCHED THEN INSERT ({}) VALUES ({values})",
                    names(columns)
                )
            }
            RowOperation::Upsert if !others.is_empty() => {
                let updates =
                    list(&others, ", ", &|_, it| format!("{0} = excluded.{0}", it.quoted));
                format!("{insert} ON CONFLICT ({}) DO UPDATE SET {updates}", names(key))
            }
            _ if key.is_empty() => insert,
            _ => format!("{insert} ON CONFLICT ({}) DO NOTHING", names(key)),
        };
        Statement { sql: sql.into(), for_new_keys, expects_repeats: false.into() }
    }
}

impl Database {
    /// `name` is spelt as in SQL.
    pub async fn user_table(&self, name: &str) -> Result<UserTable, Fault> {
        let row = self
            .client
            .query_typed_opt(include_str!("../sql/user_table.sql"), &[(&name, Type::TEXT)])
            .await;
        let what = format!("table {name}");
        let row = row
            .or_wait_for(&what)?
            .ok_or_else(|| Fault::waiting_for(&what, "it does not exist"))?;
        row.try_get(0).map(|Json(table)| table).or_wait_for(DATABASE)
    }

    /// Plans the statement, which checks the role's rights and the key's index, and writes nothing.
    pub async fn try_statement(
        &self,
        table: &UserTable,
        statement: &Statement,
    ) -> Result<(), Fault> {
        let planned = self
            .client
            .query_typed(&format!("EXPLAIN {}", statement.sql), &[(&"[]", Type::TEXT)])
            .await;
        planned.map(drop).or_wait_for(format_args!("table {}", table.name))
    }

    pub(crate) async fn write_user_rows(
        &self,
        sql: &str,
        rows: &[&UserRow],
    ) -> Result<Written, Error> {
        let json =
            format!("[{}]", Vec::from_iter(rows.iter().map(|row| row.json.as_str())).join(","));
        let rows = self.client.execute_typed(sql, &[(&json, Type::TEXT)]).await? as usize;
        Ok(Written { rows, ..Written::default() })
    }
}
