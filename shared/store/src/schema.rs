//! Versioned migrations, and knowing when the schema is safe to write to.

use culvert_model::{Fault, OrWait};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::Database;
use crate::connect::DATABASE;

/// A released migration never changes. Each must leave the previous release able to write.
const MIGRATIONS: [&str; 4] = [
    include_str!("../migrations/0001_pipeline.sql"),
    include_str!("../migrations/0002_assets.sql"),
    include_str!("../migrations/0003_history.sql"),
    include_str!("../migrations/0004_layers.sql"),
];

/// The tables that a batch writes to or relies on.
const TABLES: &[&str] = &[
    "migrations",
    "observations",
    "latest",
    "alerts",
    "rejects",
    "offsets",
    "assets",
    "devices",
    "installations",
    "actions",
    "housekeeping",
    "rollups",
    "stale_hours",
];

/// "culvert" in ASCII.
const MIGRATION_LOCK: i64 = 0x0063_756c_7665_7274;

#[derive(Clone, Copy, PartialEq)]
pub enum WhenAbsent {
    Create,
    /// It was there before, so a restore is under way, which new tables would break.
    Wait,
}

enum Presence {
    Absent,
    Partial,
    Whole,
}

impl Database {
    /// Brings the schema up to date, and returns how many migrations that took.
    pub async fn migrate(&self, srid: i32, when_absent: WhenAbsent) -> Result<usize, Fault> {
        let version = match self.presence().await? {
            Presence::Absent if when_absent == WhenAbsent::Create => 0,
            Presence::Whole => self.version().await.or_wait_for(DATABASE)?,
            unfinished => return Err(unfinished.fault()),
        };
        let applied =
            if version < MIGRATIONS.len() { self.apply_migrations(srid).await } else { Ok(0) };
        let applied = with_remedy(applied)?;
        self.check_srid(srid).await.map(|()| applied)
    }

    /// What a sink would find. It changes nothing.
    pub async fn describe(&self, srid: i32) -> Result<String, Fault> {
        let sql =
            "SELECT current_setting('server_version'), coalesce(installed_version, default_version)
                   FROM pg_available_extensions WHERE name = 'postgis'";
        let Some(row) = self.client.query_typed_opt(sql, &[]).await.or_wait_for(DATABASE)? else {
            return Err(Fault::fatal("the server has no PostGIS", "Install its PostGIS package"));
        };
        let done = match self.presence().await? {
            Presence::Absent => self.try_creating().await.map(|()| 0)?,
            Presence::Whole => {
                self.check_srid(srid).await.and(self.version().await.or_wait_for(DATABASE))?
            }
            partial => return Err(partial.fault()),
        };
        let (server, postgis): (&str, &str) = (row.get(0), row.get(1));
        Ok(format!(
            "PostgreSQL {server}, PostGIS {postgis}; migrations to apply: {}",
            MIGRATIONS.len().saturating_sub(done)
        ))
    }

    /// Only a trial tells: managed servers let more than superusers create PostGIS.
    async fn try_creating(&self) -> Result<(), Fault> {
        let sql = format!(
            "BEGIN; SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
             CREATE EXTENSION IF NOT EXISTS postgis; CREATE SCHEMA culvert_trial; ROLLBACK"
        );
        with_remedy(self.client.batch_execute(&sql).await)
    }

    /// Gives the roles their rights and QGIS its style, as far as this role may.
    pub async fn grant_access(&self) -> Result<(), Fault> {
        self.client.batch_execute(&access_and_styles()).await.or_wait_for(DATABASE)
    }

    pub(crate) async fn check_whole(&self) -> Result<(), Fault> {
        match self.presence().await? {
            Presence::Whole => Ok(()),
            unfinished => Err(unfinished.fault()),
        }
    }

    /// A restore drops the primary keys first, and makes each again only after its table's rows.
    async fn presence(&self) -> Result<Presence, Fault> {
        // Every batch asks, so each table is a probe, however many others the database has.
        let sql = "
            SELECT count(*),
                   count((SELECT 1 FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indisvalid)),
                   count(*) FILTER (WHERE relname = 'migrations')
            FROM pg_class c
            WHERE relkind = 'r' AND (relispartition OR relname = ANY ($1)) AND oid = ANY (ARRAY(
                SELECT to_regclass('culvert.' || unnest($1))::oid
                UNION ALL
                SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass('culvert.observations')))";

        let rows = self
            .client
            .query_typed(sql, &[(&TABLES, Type::NAME_ARRAY)])
            .await
            .or_wait_for(DATABASE)?;
        Ok(match [0, 1, 2].map(|column| rows[0].get::<_, i64>(column)) {
            [0, ..] => Presence::Absent,
            [tables, keyed, 1] if tables == keyed => Presence::Whole,
            _ => Presence::Partial,
        })
    }

    async fn version(&self) -> Result<usize, tokio_postgres::Error> {
        let rows = self.client.query_typed("SELECT count(*) FROM culvert.migrations", &[]).await?;
        Ok(rows[0].get::<_, i64>(0) as usize)
    }

    async fn apply_migrations(&self, srid: i32) -> Result<usize, tokio_postgres::Error> {
        let prepare = format!(
            "BEGIN;
             SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
             CREATE EXTENSION IF NOT EXISTS postgis;
             DO $$ BEGIN
                 IF EXISTS (SELECT FROM pg_settings WHERE name LIKE 'timescaledb.%') THEN
                     CREATE EXTENSION IF NOT EXISTS timescaledb;
                 END IF;
             EXCEPTION WHEN insufficient_privilege THEN
             END $$;
             DO $$ BEGIN IF to_regnamespace('culvert') IS NULL THEN CREATE SCHEMA culvert; END IF; END $$;
             CREATE TABLE IF NOT EXISTS culvert.migrations (
                 version integer PRIMARY KEY,
                 applied_at timestamptz NOT NULL DEFAULT now())"
        );
        self.client.batch_execute(&prepare).await?;
        let done = self.version().await?;
        for (version, migration) in (1..).zip(MIGRATIONS).skip(done) {
            let migration = migration.replace(":srid", &srid.to_string());
            let record = format!("INSERT INTO culvert.migrations VALUES ({version})");
            self.client.batch_execute(&format!("{migration}; {record}")).await?;
            tracing::info!("applied migration {version}");
        }
        self.client.batch_execute(&format!("{}; COMMIT", access_and_styles())).await?;
        Ok(MIGRATIONS.len().saturating_sub(done))
    }

    async fn check_srid(&self, srid: i32) -> Result<(), Fault> {
        let sql = "SELECT postgis_typmod_srid(atttypmod) FROM pg_attribute
                   WHERE attrelid = 'culvert.observations'::regclass AND attname = 'geom'";
        match self.value::<i32>(sql, &[]).await? {
            stored if stored == srid => Ok(()),
            stored => Err(Fault::fatal(
                format_args!("gis.srid is {srid}, but the database holds EPSG:{stored}"),
                format_args!(
                    "Set gis.srid to {stored}, or give the sink an empty database to refill"
                ),
            )),
        }
    }
}

fn with_remedy<T>(creation: Result<T, tokio_postgres::Error>) -> Result<T, Fault> {
    creation.or_else(|error| match error.as_db_error() {
        Some(refusal) if *refusal.code() == SqlState::INSUFFICIENT_PRIVILEGE => {
            Err(Fault::waiting_for(
                "the schema",
                format_args!("{}. Run `culvert migrate` as a role that may", refusal.message()),
            ))
        }
        _ => Err(error).or_wait_for(DATABASE),
    })
}

fn access_and_styles() -> String {
    let style = format!("$qml${}$qml$", include_str!("../sql/asset_status.qml"));
    format!(
        "{}; {}",
        include_str!("../sql/access.sql"),
        include_str!("../sql/styles.sql").replace(":style", &style)
    )
}

impl Presence {
    fn fault(self) -> Fault {
        let cause = match self {
            Presence::Absent => {
                "it is gone. Restore it, or run `culvert migrate` to refill it from Kafka"
            }
            _ => "a table lacks its primary key, as it does during a restore",
        };
        Fault::waiting_for("the schema", cause)
    }
}
