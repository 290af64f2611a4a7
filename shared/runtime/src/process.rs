//! Starts services side by side, and stops them together.

use std::sync::Arc;
use std::time::Duration;

use culvert_model::Fault;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::TaskTracker;

use crate::kafka::SharedProbe;
use crate::service::Shutdown;
use crate::telemetry::{Telemetry, Tracer};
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

/// Runs until SIGTERM, SIGINT, a fatal fault or the end of the work, and then until all have drained.
pub async fn run(config: Config, services: &[(&'static str, Entry)]) -> Result<(), Fault> {
    let mut terminate = signal(SignalKind::terminate()).map_err(out_of_resources)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(out_of_resources)?;
    let (config, shutdown) = (Arc::new(config), Shutdown::default());
    let (telemetry, probe) = (Telemetry::new(), SharedProbe::default());
    let new = |&(name, entry): &(&'static str, Entry)| {
        let tracer = Tracer::new(&config.traces, name)?.map(Arc::new);
        let service = Service::new(name, config.clone(), &telemetry, shutdown.clone());
        Ok((Service { tracer, probe: probe.clone(), ..service }, entry))
    };
    let services = services.iter().map(new).collect::<Result<Vec<_>, Fault>>()?;
    let healths = services.iter().map(|(service, _)| service.health.clone()).collect();
    telemetry.serve(config.http.listen, healths).await?;

    let running = TaskTracker::new();
    for (service, entry) in services {
        let token = running.token();
        let thread = std::thread::Builder::new().name(service.name.to_string());
        let body = move || {
            let _span = tracing::error_span!("run", service = &*service.name).entered();
            service.supervise(|| entry(&service));
            if let Some(tracer) = &service.tracer {
                tracer.flush();
            }
            drop(token);
        };
        thread.spawn(body).map_err(out_of_resources)?;
    }
    running.close();

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = shutdown.requested.cancelled() => {}
        () = running.wait() => {}
    }
    tracing::info!("draining");
    shutdown.requested.cancel();
    if tokio::time::timeout(DRAIN_DEADLINE, running.wait()).await.is_err() {
        tracing::warn!("stopping undrained; what was not acknowledged will be read again");
    }
    shutdown.failure.get().cloned().map_or(Ok(()), Err)
}

/// Runs a command that needs what a service has, but does not wait out an outage.
pub fn command<T>(config: Config, body: impl FnOnce(&Service) -> T) -> T {
    let service = Service::new("command", Arc::new(config), &Telemetry::new(), Shutdown::default());
    tokio::task::block_in_place(|| body(&service.impatient()))
}
