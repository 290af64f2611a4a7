use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use culvert_model::{Fault, OrWait};
use culvert_tls::Files;
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error};
use url::form_urlencoded;

use crate::history::Days;
use crate::tls::Tls;

pub(crate) const DATABASE: &str = "the database";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// One connection. Drop it after any fault, which also rolls back what it had begun.
pub struct Database {
    pub(crate) client: Client,
    /// The last batch met rows that were stored already, so the next probably will.
    pub(crate) expects_repeats: AtomicBool,
    /// Maps have not been told of the last change.
    pub(crate) owes_notice: AtomicBool,
    pub(crate) notified_at: Mutex<Option<Instant>>,
    pub(crate) ensured_days: Days,
    socket: AbortHandle,
}

impl Database {
    pub async fn connect(url: &str) -> Result<Database, Fault> {
        let Settings { mut config, tls, modes } = Settings::parse(url)?;
        let connecting = async {
            let first = config.ssl_mode(modes.0).connect(tls.clone()).await;
            // pg_hba.conf may admit this role only the other way.
            let is_refused = |error: &Error| {
                error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
            };
            match (first, modes.1) {
                (Err(error), Some(other)) if is_refused(&error) => {
                    config.ssl_mode(other).connect(tls).await.or(Err(error))
                }
                (first, _) => first,
            }
        };
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
        let (client, socket) = connected.or_wait_for(DATABASE)?.or_wait_for(DATABASE)?;
        let socket = tokio::spawn(socket).abort_handle();
        let (expects_repeats, owes_notice, notified_at, ensured_days) = Default::default();
        Ok(Database { client, socket, expects_repeats, owes_notice, notified_at, ensured_days })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

struct Settings {
    config: Config,
    tls: Tls,
    /// The first to try, and the one to fall back on.
    modes: (SslMode, Option<SslMode>),
}

impl Settings {
    /// tokio-postgres knows neither libpq's files nor all its modes, so they are taken out here.
    fn parse(url: &str) -> Result<Settings, Fault> {
        const OURS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
        let invalid = |cause: &dyn std::fmt::Display| {
            Fault::fatal(
                format_args!("database.url: {cause}"),
                "Write it as postgresql://USER@HOST/DATABASE",
            )
        };
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let is_ours = |pair: &&str| OURS.contains(&pair.split('=').next().unwrap_or_default());
        let others: Vec<_> =
            query.split('&').filter(|pair| !pair.is_empty() && !is_ours(pair)).collect();
        let rest = if others.is_empty() {
            base.to_owned()
        } else {
            format!("{base}?{}", others.join("&"))
        };
        let mut config: Config = rest.parse().map_err(|error: Error| {
            invalid(
                &std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string),
            )
        })?;
        if config.get_application_name().is_none() {
            config.application_name("culvert");
        }
        config.keepalives_idle(Duration::from_secs(30)).tcp_user_timeout(Duration::from_secs(30));

        let value =
            |name| form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == name).last();
        let [mode, roots, certificate, key] =
            OURS.map(|name| value(name).map(|(_, value)| value.into_owned()));
        let trusts_system = roots.as_deref() == Some("system");
        let mode = mode.as_deref().or(trusts_system.then_some("verify-full"));
        let (modes, checks_chain, checks_name) = match mode {
            None if config.get_ssl_mode() != SslMode::Prefer => {
                ((config.get_ssl_mode(), None), false, false)
            }
            Some("disable") => ((SslMode::Disable, None), false, false),
            Some("allow") => ((SslMode::Disable, Some(SslMode::Require)), roots.is_some(), false),
            None | Some("prefer") => {
                ((SslMode::Prefer, Some(SslMode::Disable)), roots.is_some(), false)
            }
            Some("require") => ((SslMode::Require, None), roots.is_some(), false),
            // Anyone can get a certificate from a public authority, so its name must be checked.
            Some("verify-ca") => ((SslMode::Require, None), true, roots.is_none()),
            Some("verify-full") => ((SslMode::Require, None), true, true),
            Some(other) => return Err(invalid(&format_args!("unknown sslmode {other:?}"))),
        };
        let [ca, certificate, key] =
            [&roots, &certificate, &key].map(|file| file.as_deref().map(Path::new));
        let mut tls = Files { ca: ca.filter(|_| !trusts_system), certificate, key }.connector()?;
        tls.danger_accept_invalid_certs(!checks_chain)
            .danger_accept_invalid_hostnames(!(checks_name || trusts_system));
        Ok(Settings { config, tls: Tls(tls.into()), modes })
    }
}
