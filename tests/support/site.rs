use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use bytes::Bytes;
use culvert_runtime::config::Broker;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::process::culvert_under;
use super::{Process, SERVICES, Server, culvert, free_port, output_of};

pub(crate) const SHIPPED_MOSQUITTO: &str = include_str!("../../compose/mosquitto/central.conf");

static MACHINE: RwLock<()> = RwLock::new(());

pub(crate) struct Setup {
    /// The text of `culvert.toml`.
    pub(crate) config: &'static str,
    /// In place of the shipped Mosquitto settings.
    pub(crate) mosquitto: Option<String>,
    pub(crate) own_postgres: bool,
    pub(crate) own_kafka: bool,
    /// No other test runs meanwhile.
    pub(crate) alone: bool,
}

impl Setup {
    pub(crate) const DEFAULT: Setup =
        Setup { config: "", mosquitto: None, own_postgres: false, own_kafka: false, alone: false };
}

/// One installation: its own broker, topics, groups and database.
pub(crate) struct Site {
    pub(crate) name: String,
    pub(crate) mosquitto: Server,
    pub(crate) postgres: Option<Server>,
    pub(crate) kafka: Option<Server>,
    pub(crate) runtime: Runtime,
    environment: Vec<(String, String)>,
    directory: TempDir,
    _machine: (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>),
}

impl Site {
    pub(crate) fn new() -> Site {
        Site::with(Setup::DEFAULT)
    }

    pub(crate) fn with(setup: Setup) -> Site {
        let _machine = (
            (!setup.alone).then(|| MACHINE.read().unwrap_or_else(PoisonError::into_inner)),
            setup.alone.then(|| MACHINE.write().unwrap_or_else(PoisonError::into_inner)),
        );
        let directory = tempfile::Builder::new().prefix("culvert-test.").tempdir().unwrap();
        // PostgreSQL may run as another user.
        std::fs::set_permissions(&directory, Permissions::from_mode(0o711)).unwrap();
        let path = directory.path();
        let mosquitto = Server::start(
            "mosquitto",
            path,
            &[setup.mosquitto.as_deref().unwrap_or(SHIPPED_MOSQUITTO)],
        );
        let mut site = Site {
            name: format!("test_{}_{}", std::process::id(), mosquitto.port),
            mosquitto,
            postgres: setup.own_postgres.then(|| Server::start("postgres", path, &[])),
            kafka: setup
                .own_kafka
                .then(|| Server::start("kafka", path, &[&free_port().to_string()])),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            environment: Vec::new(),
            directory,
            _machine,
        };
        site.configure(setup.config);
        // Ticks are records too, and most tests count records.
        site.set("ALERTS__TICK", "24h");
        site.set("SPOOL__DIR", site.path("spool").display().to_string());
        site.set("MQTT__URL", site.broker().url);
        site.set("KAFKA__BROKERS", site.kafka_brokers());
        site.set("KAFKA__PREFIX", site.name.clone());
        site.set("DATABASE__URL", site.database_url());
        site.administer(&format!("CREATE DATABASE {}", site.name));
        site
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.directory.path().join(file)
    }

    pub(crate) fn configure(&self, config: &str) {
        std::fs::write(self.path("culvert.toml"), config).unwrap();
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<String>) {
        self.environment.push((format!("CULVERT_{key}"), value.into()));
    }

    pub(crate) fn culvert(&self) -> Command {
        self.prepared(culvert())
    }

    fn prepared(&self, mut command: Command) -> Command {
        command.current_dir(&self.directory).envs(self.environment.iter().cloned());
        command
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn command(&self, arguments: &str) -> String {
        output_of(self.culvert().args(arguments.split_whitespace()))
    }

    /// Imports a list of assets in EPSG:25832.
    #[track_caller]
    pub(crate) fn import(&self, csv: &str, options: &str) -> String {
        std::fs::write(self.path("assets.csv"), csv).unwrap();
        self.command(&format!("assets import assets.csv --crs EPSG:25832 {options}"))
    }

    /// Starts a process with these services, and does not wait for it.
    pub(crate) fn start(&self, services: &str) -> Process {
        self.start_under(&[], services)
    }

    /// `wrapper` is a command that becomes the one that follows it.
    pub(crate) fn start_under(&self, wrapper: &[&str], services: &str) -> Process {
        let (mut command, port) = (self.prepared(culvert_under(wrapper)), free_port());
        command
            .arg("run")
            .args(services.split(' '))
            .env("CULVERT_HTTP__LISTEN", format!("127.0.0.1:{port}"));
        Process::spawn(&mut command, self.path(&format!("{services}-{port}.log")), port)
    }

    #[track_caller]
    pub(crate) fn run(&self, services: &str) -> Process {
        self.start(services).ready()
    }

    /// Each of [`SERVICES`] in a process of its own.
    pub(crate) fn run_apart(&self) -> [Process; 4] {
        SERVICES.map(|service| self.start(service)).map(Process::ready)
    }

    pub(crate) fn broker(&self) -> Broker {
        Broker { url: format!("mqtt://127.0.0.1:{}", self.mosquitto.port), ..Broker::default() }
    }

    pub(crate) fn publish<T: AsRef<str>, P: Into<Bytes>>(
        &self,
        messages: impl IntoIterator<Item = (T, P)>,
    ) {
        self.runtime.block_on(async {
            let mut publisher = culvert_simulator::connect(&self.broker()).await.unwrap();
            for (topic, payload) in messages {
                publisher.publish(topic.as_ref(), payload).await.unwrap();
            }
            publisher.close().await.unwrap();
        });
    }

    /// Publishes on a cover's telemetry topic.
    pub(crate) fn report<P: Into<Bytes>>(
        &self,
        cover: &str,
        payloads: impl IntoIterator<Item = P>,
    ) {
        let topic = format!("city/manholes/north/{cover}/telemetry");
        self.publish(payloads.into_iter().map(|payload| (&topic, payload)));
    }
}
