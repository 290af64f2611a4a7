//! Logical decoding. Changes are peeked at, so the slot moves only when it is told to.

use culvert_model::{Fault, OrWait, RowChange};
use futures_util::Stream;
pub use tokio_postgres::types::PgLsn as Lsn;
use tokio_postgres::types::Type;
use tokio_postgres::{Error, Row};

use crate::columns::Parameter;
use crate::connect::DATABASE;
use crate::{Database, UserTable};

/// A replication slot and the publication of the same name, which needs no quoting.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub database: &'a Database,
    pub name: &'a str,
}

impl Slot<'_> {
    async fn ask(&self, sql: &str, more: &[Parameter<'_>]) -> Result<Option<Row>, Fault> {
        let name: [Parameter<'_>; 1] = [(&self.name, Type::TEXT)];
        self.database
            .client
            .query_typed_opt(sql, &[&name, more].concat())
            .await
            .or_wait_for(DATABASE)
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::waiting_for(format_args!("slot {}", self.name), cause)
    }

    /// Whether it exists. Fails where it could not be read, or could not safely be made.
    pub async fn check(&self) -> Result<bool, Fault> {
        let sql = "
            SELECT s.slot_name IS NOT NULL, CASE
                WHEN current_setting('wal_level') <> 'logical' THEN 'set wal_level = logical, and restart PostgreSQL'
                WHEN s.slot_name IS NULL AND current_setting('max_slot_wal_keep_size') = '-1'
                THEN 'a slot that nobody reads would fill the disk. Bound it first: set max_slot_wal_keep_size, as to 10GB'
                WHEN s.database <> current_database() THEN 'it belongs to another database; give this one its own kafka.prefix'
                WHEN s.wal_status = 'lost'
                THEN format('changes were lost, as it fell behind by max_slot_wal_keep_size. To go on from now: SELECT pg_drop_replication_slot(%L)', $1) END
            FROM (SELECT) one LEFT JOIN pg_replication_slots s ON s.slot_name = $1";
        let row = self.ask(sql, &[]).await?.ok_or_else(|| self.fault("no answer"))?;
        row.get::<_, Option<&str>>(1).map_or(Ok(row.get(0)), |why| Err(self.fault(why)))
    }

    /// Makes it this connection's alone, and creates whatever is missing.
    pub async fn take(&self, table: &UserTable, changes: &[RowChange]) -> Result<(), Fault> {
        if self
            .ask("SELECT WHERE pg_try_advisory_lock(hashtext('culvert.slot ' || $1))", &[])
            .await?
            .is_none()
        {
            return Err(self.fault("another process is reading it"));
        }
        let exists = self.check().await?;
        let is_right = self.is_published(table, changes).await?;
        let (name, table, publish) = (
            self.name,
            &table.name,
            Vec::from_iter(changes.iter().map(|it| it.as_str())).join(", "),
        );
        let options = format!("(publish = '{publish}', publish_via_partition_root = true)");
        let publication = match is_right {
            None => format!(r#"CREATE PUBLICATION "{name}" FOR TABLE ONLY {table} WITH {options}"#),
            Some(false) => format!(
                r#"ALTER PUBLICATION "{name}" SET TABLE ONLY {table}; ALTER PUBLICATION "{name}" SET {options}"#
            ),
            Some(true) => String::new(),
        };
        self.database
            .client
            .batch_execute(&format!("{publication}; SET statement_timeout = 0"))
            .await
            .or_wait_for(format_args!("publication {name}"))?;
        if !exists {
            self.ask("SELECT FROM pg_create_logical_replication_slot($1, 'pgoutput')", &[]).await?;
            match is_right {
                None => tracing::info!("created slot {name}; changes are published from now on"),
                Some(_) => tracing::warn!(
                    "slot {name} was gone and is made again; changes since then are not published"
                ),
            }
        }
        Ok(())
    }

    /// Short, and the same for every process that could read this slot. Only a physical copy of
    /// the server gives another slot the same.
    pub async fn identity(&self) -> Result<String, Fault> {
        let sql =
            "SELECT left(encode(sha256(convert_to(system_identifier || $1, 'UTF8')), 'hex'), 15)
                   FROM pg_control_system()";
        self.ask(sql, &[]).await?.map(|row| row.get(0)).ok_or_else(|| self.fault("no answer"))
    }

    /// After [`Slot::take`]. The lock lasts as long as the connection, so an answer proves it.
    pub async fn confirm_held(&self) -> Result<(), Fault> {
        self.ask("SELECT WHERE $1 IS NULL", &[]).await.map(drop)
    }

    /// For the connection that will [`Slot::peek`].
    pub async fn prepare_to_peek(&self) -> Result<(), Fault> {
        let sql = "SET timezone = 'UTC'; SET datestyle = 'ISO'; SET statement_timeout = 0";
        self.database.client.batch_execute(sql).await.or_wait_for(DATABASE)
    }

    /// `None` if there is no publication.
    async fn is_published(
        &self,
        table: &UserTable,
        changes: &[RowChange],
    ) -> Result<Option<bool>, Fault> {
        let sql = "
            SELECT ARRAY[pubinsert, pubupdate, pubdelete] = $2
               AND ARRAY(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid) = ARRAY[to_regclass($3)::oid]
            FROM pg_publication p WHERE pubname = $1";
        let wanted = Vec::from_iter(RowChange::all().iter().map(|it| changes.contains(it)));
        Ok(self
            .ask(sql, &[(&wanted, Type::BOOL_ARRAY), (&table.name, Type::TEXT)])
            .await?
            .map(|row| row.get(0)))
    }

    /// A table that is dropped and made again leaves the publication, with no error.
    pub async fn verify(&self, table: &UserTable, changes: &[RowChange]) -> Result<(), Fault> {
        match self.is_published(table, changes).await? {
            Some(true) => Ok(()),
            _ => Err(self.fault(format_args!(
                "{} has left the publication; its changes are missed until it is back",
                table.name
            ))),
        }
    }

    /// Where the log ends, and by how many bytes the slot is behind that.
    pub async fn backlog(&self) -> Result<(Lsn, i64), Fault> {
        let sql = "SELECT lsn, (lsn - confirmed_flush_lsn)::bigint FROM pg_replication_slots, pg_current_wal_flush_lsn() lsn
                   WHERE slot_name = $1 AND confirmed_flush_lsn IS NOT NULL";
        self.ask(sql, &[])
            .await?
            .map(|row| (row.get(0), row.get(1)))
            .ok_or_else(|| self.fault("it does not exist"))
    }

    /// pgoutput's messages, in whole transactions, up to `until` or just past `most` of them.
    pub async fn peek(
        &self,
        until: Lsn,
        most: i32,
    ) -> Result<impl Stream<Item = Result<(Lsn, Vec<u8>), Fault>>, Fault> {
        let sql = "SELECT lsn, data FROM pg_logical_slot_peek_binary_changes($1, $2, $3, 'proto_version', '1', 'publication_names', $1)";
        let parameters: [Parameter<'_>; 3] =
            [(&self.name, Type::TEXT), (&until, Type::PG_LSN), (&most, Type::INT4)];
        self.database.rows(sql, parameters.into(), read_message).await
    }

    pub async fn advance(&self, to: Lsn) -> Result<(), Fault> {
        self.ask("SELECT FROM pg_replication_slot_advance($1, $2)", &[(&to, Type::PG_LSN)])
            .await
            .map(drop)
    }
}

fn read_message(row: Row) -> Result<(Lsn, Vec<u8>), Error> {
    Ok((row.try_get(0)?, row.try_get(1)?))
}
