//! Starts services side by side, and stops them together.

use std::sync::Arc;
use std::time::Duration;

use culvert_model::Fault;
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::TaskTracker;

use crate::service::Shutdown;
use crate::telemetry::{Health, Metrics, Telemetry};
use crate::{Config, Service};

/// Under the 30 seconds that Kubernetes waits before it kills.
const DRAIN_DEADLINE: Duration = Duration::from_secs(25);

pub type Entry = fn(&Service) -> Result<(), Fault>;

pub fn runtime() -> Result<Runtime, Fault> {
    // Services have their own threads; these serve only sockets and writes in flight.
    (tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build())
        .map_err(out_of_resources)
}

fn out_of_resources(error: std::io::Error) -> Fault {
    Fault::fatal(error, "Check the process's limits on threads and open files")
}

/// Runs until SIGTERM, SIGINT or a fatal fault, and then until all have drained.
pub async fn run(config: Config, services: &[(&'static str, Entry)]) -> Result<(), Fault> {
    let mut terminate = signal(SignalKind::terminate()).map_err(out_of_resources)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(out_of_resources)?;
    let (config, shutdown) = (Arc::new(config), Shutdown::default());
    let telemetry = Telemetry::new();
    let services: Vec<_> = (services.iter())
        .map(|&(name, entry)| {
            let metrics = Arc::new(Metrics::new(&telemetry.meter(), name));
            let health = Health::new(name, metrics.clone());
            let (config, shutdown, runtime) = (config.clone(), shutdown.clone(), Handle::current());
            (Service { name, config, health, metrics, shutdown, runtime }, entry)
        })
        .collect();
    let healths = services.iter().map(|(service, _)| service.health.clone()).collect();
    telemetry.serve(config.http.listen, healths).await?;

    let running = TaskTracker::new();
    for (service, entry) in services {
        let token = running.token();
        let thread = std::thread::Builder::new().name(service.name.to_owned());
        let body = move || {
            let _span = tracing::error_span!("service", name = service.name).entered();
            service.supervise(|| entry(&service));
            drop(token);
        };
        thread.spawn(body).map_err(out_of_resources)?;
    }
    running.close();

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = shutdown.requested.cancelled() => {}
    }
    tracing::info!("draining");
    shutdown.requested.cancel();
    if tokio::time::timeout(DRAIN_DEADLINE, running.wait()).await.is_err() {
        tracing::warn!("stopping undrained; what was not acknowledged will be read again");
    }
    shutdown.failure.get().cloned().map_or(Ok(()), Err)
}
