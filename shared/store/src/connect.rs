use std::sync::atomic::AtomicBool;
use std::time::Duration;

use culvert_model::{Fault, OrWait};
use native_tls::{Certificate, TlsConnector};
use postgres_native_tls::MakeTlsConnector;
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use url::form_urlencoded;

use crate::history::Days;

pub(crate) const DATABASE: &str = "the database";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// One connection. Drop it after any fault, which also rolls back what it had begun.
pub struct Database {
    pub(crate) client: Client,
    /// The last batch met rows that were stored already, so the next probably will.
    pub(crate) expects_repeats: AtomicBool,
    /// Maps have not been told of the last change.
    pub(crate) owes_notice: AtomicBool,
    pub(crate) ensured_days: Days,
    socket: AbortHandle,
}

impl Database {
    pub async fn connect(url: &str) -> Result<Database, Fault> {
        let (config, tls) = settings(url)?;
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, config.connect(tls));
        let (client, socket) = connecting.await.or_wait_for(DATABASE)?.or_wait_for(DATABASE)?;
        let socket = tokio::spawn(socket).abort_handle();
        let (expects_repeats, owes_notice, ensured_days) = Default::default();
        Ok(Database { client, socket, expects_repeats, owes_notice, ensured_days })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

/// tokio-postgres knows neither `sslrootcert` nor the verifying modes, so they are taken out here.
fn settings(url: &str) -> Result<(Config, MakeTlsConnector), Fault> {
    let invalid = |cause: &dyn std::fmt::Display| {
        Fault::fatal(
            format_args!("database.url: {cause}"),
            "Write it as postgresql://USER@HOST/DATABASE",
        )
    };
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut mode, mut roots, mut others) = (None, None, Vec::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match form_urlencoded::parse(pair.as_bytes()).next() {
            Some((key, value)) if key == "sslmode" => mode = Some(value),
            Some((key, value)) if key == "sslrootcert" => roots = Some(value),
            _ => others.push(pair),
        }
    }
    let rest =
        if others.is_empty() { base.to_owned() } else { format!("{base}?{}", others.join("&")) };
    let mut config: Config = rest.parse().map_err(|error: tokio_postgres::Error| {
        invalid(&std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
    })?;
    if config.get_application_name().is_none() {
        config.application_name("culvert");
    }
    config.keepalives_idle(Duration::from_secs(30)).tcp_user_timeout(Duration::from_secs(30));

    let mode = mode
        .as_deref()
        .or(roots.as_deref().filter(|roots| *roots == "system").and(Some("verify-full")));
    let (ssl_mode, checks_chain, checks_name) = match mode {
        None => (config.get_ssl_mode(), roots.is_some(), false),
        Some("disable") => (SslMode::Disable, false, false),
        Some("allow" | "prefer") => (SslMode::Prefer, roots.is_some(), false),
        Some("require") => (SslMode::Require, roots.is_some(), false),
        Some("verify-ca") => (SslMode::Require, true, roots.is_none()),
        Some("verify-full") => (SslMode::Require, true, true),
        Some(other) => return Err(invalid(&format_args!("unknown sslmode {other:?}"))),
    };
    config.ssl_mode(ssl_mode);
    let mut tls = TlsConnector::builder();
    tls.danger_accept_invalid_certs(!checks_chain).danger_accept_invalid_hostnames(!checks_name);
    if let Some(file) = roots.as_deref().filter(|roots| *roots != "system") {
        let pem = std::fs::read(file).or_wait_for(file)?;
        tls.disable_built_in_roots(true);
        for certificate in Certificate::stack_from_pem(&pem).or_wait_for(file)? {
            tls.add_root_certificate(certificate);
        }
    }
    Ok((config, MakeTlsConnector::new(tls.build().or_wait_for(DATABASE)?)))
}
