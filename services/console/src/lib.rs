//! The map, the alarms and the pipeline's health on one page, and the API behind it.

mod actions;
mod failure;
mod guard;
mod history;
mod layers;
mod page;
mod pipeline;
mod readers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use culvert_model::{Fault, OrWait};
use culvert_runtime::Service;
use culvert_runtime::telemetry::Health;
use tokio::net::TcpListener;

pub use guard::check_settings;
use readers::Readers;

struct Console {
    service: Service,
    readers: Readers,
    status: pipeline::Recent,
}

type Shared = axum::extract::State<Arc<Console>>;

/// It is ready whatever else is down, since it is where people learn of that.
pub fn run(service: &Service) -> Result<(), Fault> {
    let (config, address) = (&service.config, service.config.console.address());
    check_settings(&config.console)?;
    let readers = Readers::new(config.database_url()?);
    let console =
        Arc::new(Console { service: service.clone(), readers, status: Default::default() });
    let routes = Router::new()
        .route("/api/site", get(layers::site))
        .route("/api/clusters", get(layers::clusters))
        .route("/api/history", get(history::chart))
        .route("/api/history.csv", get(history::export))
        .route("/api/pipeline", get(pipeline::report))
        .route("/api/actions", post(actions::take))
        .route("/api/{layer}", get(layers::features))
        .fallback(get(page::file))
        .layer(from_fn_with_state(console.clone(), guard::admit))
        .with_state(console);

    let listener = service.block_on(TcpListener::bind(address)).map_err(|error| {
        Fault::fatal(format_args!("cannot listen on {address}: {error}"), "Set console.listen")
    })?;
    tracing::info!("console at http://{}", listener.local_addr().or_wait_for("its socket")?);
    let server = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>());
    let stopping = service.stopping();
    service.spawn(async { _ = server.with_graceful_shutdown(stopping).await });
    while !service.is_stopping() {
        service.health.clear(Health::WORK);
        service.block_on(service.rest(Duration::from_secs(10)));
    }
    Ok(())
}

impl Console {
    /// Kafka's client blocks.
    async fn with_kafka<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Service) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let service = self.service.impatient();
        tokio::task::spawn_blocking(move || work(&service)).await.or_wait_for("Kafka")?
    }
}
