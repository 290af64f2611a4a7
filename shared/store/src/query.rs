//! Queries whose answer is one value, or a stream of them.

use culvert_model::{Fault, OrWait};
use futures_util::{Stream, StreamExt};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Error, Row};

use crate::Database;
use crate::columns::Parameter;
use crate::connect::DATABASE;

impl Database {
    /// The first column of the only row.
    pub(crate) async fn value<T: FromSqlOwned>(
        &self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<T, Fault> {
        let row = self.client.query_typed_one(sql, parameters).await;
        or_wait(row.and_then(|row| row.try_get(0)))
    }

    /// The first column of each row.
    pub(crate) async fn values<T: FromSqlOwned>(
        &self,
        sql: &str,
        parameters: Vec<Parameter<'_>>,
    ) -> Result<impl Stream<Item = Result<T, Fault>> + use<T>, Fault> {
        self.rows::<T>(sql, parameters, |row| row.try_get(0)).await
    }

    pub(crate) async fn rows<T>(
        &self,
        sql: &str,
        parameters: Vec<Parameter<'_>>,
        read: fn(Row) -> Result<T, Error>,
    ) -> Result<impl Stream<Item = Result<T, Fault>> + use<T>, Fault> {
        let rows = or_wait(self.client.query_typed_raw(sql, parameters).await)?;
        Ok(rows.map(move |row| or_wait(row.and_then(read))))
    }

    pub(crate) async fn prepare_for_json(&self) -> Result<(), Fault> {
        self.client.batch_execute("SET timezone = 'UTC'; SET jit = off").await.or_wait_for(DATABASE)
    }
}

/// The console's page knows a missing right by its code, since the words are in the server's language.
fn or_wait<T>(outcome: Result<T, Error>) -> Result<T, Fault> {
    let what = match outcome.as_ref().err().and_then(Error::code) {
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => "the database (SQLSTATE 42501)",
        Some(&SqlState::UNDEFINED_TABLE) => {
            "the database's schema, which `culvert migrate` creates"
        }
        _ => DATABASE,
    };
    outcome.or_wait_for(what)
}
