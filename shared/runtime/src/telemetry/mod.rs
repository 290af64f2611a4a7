//! Logs, health, metrics and traces.

mod health;
mod journeys;
mod metrics;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use culvert_model::Fault;
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

pub use health::Health;
pub(crate) use journeys::{Journeys, Tracer};
pub use metrics::Metrics;

use crate::config::LogFormat;

/// Logs to standard error, at the level that `RUST_LOG` gives.
pub fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new("info,opentelemetry=warn,tokio_postgres=warn"));
    // It would trace each WebSocket frame, and so the one with the password.
    let no_frames = "tungstenite=warn".parse().expect("the directive is valid");
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter.add_directive(no_frames))
        .with_writer(std::io::stderr)
        .with_target(false);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().flatten_event(true).with_span_list(false).init(),
    }
}

pub(crate) struct Telemetry {
    registry: Registry,
    provider: SdkMeterProvider,
    services: Vec<Health>,
}

impl Telemetry {
    pub(crate) fn new() -> Telemetry {
        let registry = Registry::new();
        let exporter = (opentelemetry_prometheus::exporter().with_registry(registry.clone()))
            .without_target_info()
            .scope_info_enabled(false)
            .build()
            .expect("a new registry takes the exporter");
        let provider = SdkMeterProvider::builder().with_reader(exporter).build();
        Telemetry { registry, provider, services: Vec::new() }
    }

    pub(crate) fn meter(&self) -> Meter {
        self.provider.meter("culvert")
    }

    pub(crate) async fn serve(
        self,
        address: SocketAddr,
        services: Vec<Health>,
    ) -> Result<(), Fault> {
        let listener = TcpListener::bind(address).await.map_err(|error| {
            let cause = format_args!("cannot listen on {address}: {error}");
            Fault::fatal(cause, "Give each process its own http.listen")
        })?;
        let address = listener.local_addr().unwrap_or(address);
        tracing::info!("health and metrics at http://{address}");
        let routes = Router::new()
            .route("/healthz", get(healthz))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .with_state(Arc::new(Telemetry { services, ..self }));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(())
    }

    fn verdict(&self, complaints: fn(&Health) -> Vec<String>) -> (StatusCode, String) {
        let complaints: Vec<_> = self.services.iter().flat_map(complaints).collect();
        if complaints.is_empty() {
            return (StatusCode::OK, "ok\n".to_owned());
        }
        (StatusCode::SERVICE_UNAVAILABLE, complaints.join("\n") + "\n")
    }
}

async fn healthz(State(telemetry): State<Arc<Telemetry>>) -> impl IntoResponse {
    telemetry.verdict(|health| health.hangs(Instant::now()))
}

async fn readyz(State(telemetry): State<Arc<Telemetry>>) -> impl IntoResponse {
    telemetry.verdict(Health::waits)
}

async fn metrics(State(telemetry): State<Arc<Telemetry>>) -> impl IntoResponse {
    let text = TextEncoder::new().encode_to_string(&telemetry.registry.gather());
    let text = text.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}
