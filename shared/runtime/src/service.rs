use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use culvert_model::Fault;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::Config;
use crate::kafka::{Confirmation, SharedProbe};
use crate::telemetry::{Health, Metrics, Telemetry, Tracer};

/// What a service is given. Each runs on a thread of its own, where it may block.
#[derive(Clone)]
pub struct Service {
    /// Of its consumer group and state topic, after the prefix.
    pub name: Arc<str>,
    pub config: Arc<Config>,
    pub health: Health,
    pub metrics: Arc<Metrics>,
    pub(crate) tracer: Option<Arc<Tracer>>,
    pub(crate) probe: SharedProbe,
    pub(crate) shutdown: Shutdown,
    pub(crate) runtime: Handle,
    /// A command gives up after this; a service never does.
    pub(crate) patience: Option<Duration>,
}

/// Shared by the services of a process: when one fails for good, all drain and stop.
#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    pub(crate) requested: CancellationToken,
    pub(crate) failure: Arc<OnceLock<Fault>>,
}

impl Shutdown {
    pub(crate) fn fail(&self, fault: Fault) {
        self.failure.get_or_init(|| fault);
        self.requested.cancel();
    }
}

impl Service {
    /// Call it inside the runtime.
    pub(crate) fn new(
        name: &'static str,
        config: Arc<Config>,
        telemetry: &Telemetry,
        shutdown: Shutdown,
    ) -> Service {
        let metrics = Arc::new(Metrics::new(&telemetry.meter(), name));
        let health = Health::new(name, metrics.clone());
        Service {
            name: name.into(),
            config,
            health,
            metrics,
            tracer: None,
            probe: SharedProbe::default(),
            shutdown,
            runtime: Handle::current(),
            patience: None,
        }
    }

    /// For a loop of the service that has a group, a state and a readiness of its own.
    pub fn part(&self, name: &str) -> Service {
        Service {
            name: format!("{}.{name}", self.name).into(),
            health: self.health.part(name),
            ..self.clone()
        }
    }

    /// For a command, or a request: it gives up on an outage, which leaves the service ready.
    pub fn impatient(&self) -> Service {
        let metrics = Arc::new(Metrics::new(&Telemetry::new().meter(), "command"));
        let (health, patience) =
            (Health::new("command", metrics.clone()), Some(Duration::from_secs(4)));
        Service { health, metrics, patience, shutdown: Shutdown::default(), ..self.clone() }
    }

    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.runtime.block_on(future)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(task.in_current_span());
    }

    /// Starts a write, which stops where it is if its confirmation is dropped.
    pub(crate) fn in_background(
        &self,
        write: impl Future<Output = Result<(), Fault>> + Send + 'static,
    ) -> Confirmation {
        let task = AbortOnDropHandle::new(self.runtime.spawn(write));
        Box::pin(async { task.await.map_err(|panic| Fault::fatal(panic, "Report this bug"))? })
    }

    /// Runs `work` on a thread for each part, until all have ended.
    pub fn side_by_side<T: Send>(
        &self,
        parts: Vec<T>,
        work: impl Fn(T) -> Result<(), Fault> + Sync,
    ) {
        let (work, span) = (&work, &tracing::Span::current());
        std::thread::scope(|threads| {
            for part in parts {
                threads.spawn(move || span.in_scope(|| self.supervise(|| work(part))));
            }
        });
    }

    /// Stops the process if `work` fails for good.
    pub(crate) fn supervise(&self, work: impl FnOnce() -> Result<(), Fault>) {
        let panicked =
            |_| Err(Fault::fatal(format_args!("{} panicked", self.name), "Report this bug"));
        match catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked) {
            Err(fault) if !(fault.is_transient() && self.is_stopping()) => {
                self.shutdown.fail(fault)
            }
            _ => {}
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.shutdown.requested.is_cancelled()
    }

    /// Repeats `attempt` until it succeeds or fails for good, or the process is stopping.
    pub fn keep_trying<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (mut backoff, started_at) = (Backoff::default(), Instant::now());
        let has_patience = || self.patience.is_none_or(|patience| started_at.elapsed() < patience);
        loop {
            match attempt() {
                Err(fault) if fault.is_transient() && !self.is_stopping() && has_patience() => {
                    self.health.report(Health::WORK, &fault);
                    self.block_on(self.rest(backoff.next_delay()));
                }
                result => return result,
            }
        }
    }

    /// Resolves once the process is stopping.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + 'static {
        self.shutdown.requested.clone().cancelled_owned()
    }

    /// Sleeps, but no longer than until the process is stopping.
    pub async fn rest(&self, duration: Duration) {
        self.shutdown.requested.run_until_cancelled(tokio::time::sleep(duration)).await;
    }
}

pub struct Backoff(backon::ExponentialBackoff);

impl Backoff {
    /// Jitter adds up to as much again.
    const LONGEST: Duration = Duration::from_secs(2);

    pub fn next_delay(&mut self) -> Duration {
        self.0.next().unwrap_or(Self::LONGEST)
    }
}

impl Default for Backoff {
    fn default() -> Self {
        let policy = (ExponentialBuilder::new().with_jitter().without_max_times())
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Self::LONGEST);
        Backoff(policy.build())
    }
}
