//! How long messages have been on their way, and traces of a sample of them.
//!
//! A message's receipt time travels with it and decides its trace id, so no record carries more.

use std::sync::Arc;

use culvert_model::{Fault, Time};
use opentelemetry::trace::{SpanContext, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue, SpanId};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanData, SpanProcessor};

use super::Metrics;
use crate::config::Traces;
use crate::kafka::{self, Record};
use crate::{Service, clock};

/// "culvert" in ASCII, as the first half of every trace id.
const TRACE_PREFIX: u128 = 0x0063_756c_7665_7274 << 64;

/// The two services whose spans have children, which derive those spans' ids too.
const INGRESS: u64 = 1;
const NORMALISER: u64 = 2;

pub(crate) struct Tracer {
    spans: BatchSpanProcessor,
    /// A message is followed if its hash is under this.
    threshold: u64,
}

impl Tracer {
    pub(crate) fn new(settings: &Traces, service: &str) -> Result<Option<Tracer>, Fault> {
        let mut exporter = SpanExporter::builder().with_http();
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        if let Some(url) = &settings.url {
            let base = url.as_str().trim_end_matches('/').trim_end_matches("/v1/traces");
            exporter = exporter.with_endpoint(format!("{base}/v1/traces"));
        } else if !is_set("OTEL_EXPORTER_OTLP_ENDPOINT")
            && !is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        {
            return Ok(None);
        }
        let exporter = exporter
            .build()
            .map_err(|_| Fault::fatal("the OTLP exporter cannot start", "Correct traces.url"))?;
        let mut spans = BatchSpanProcessor::builder(exporter).build();
        spans.set_resource(
            &Resource::builder().with_service_name(format!("culvert-{service}")).build(),
        );
        Ok(Some(Tracer { spans, threshold: (settings.sample * u64::MAX as f64) as u64 }))
    }

    pub(crate) fn flush(&self) {
        _ = self.spans.shutdown();
    }
}

fn hash(Time(micros): Time) -> u64 {
    micros.cast_unsigned().wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The messages of one batch.
pub(crate) struct Journeys {
    service: Arc<str>,
    metrics: Arc<Metrics>,
    tracer: Option<Arc<Tracer>>,
    oldest: Option<Time>,
    spans: Vec<SpanData>,
}

impl Journeys {
    pub(crate) fn new(service: &Service) -> Journeys {
        let Service { name, metrics, tracer, .. } = service.clone();
        Journeys { service: name, metrics, tracer, oldest: None, spans: Vec::new() }
    }

    /// Returns whether it is to be traced.
    fn note(&mut self, received_at: Time) -> bool {
        self.oldest = Some(self.oldest.map_or(received_at, |oldest| oldest.min(received_at)));
        // A message may hold many readings.
        let is_another = |last: &SpanData| last.span_context.trace_id() != trace_id(received_at);
        self.tracer.as_ref().is_some_and(|tracer| hash(received_at) < tracer.threshold)
            && self.spans.last().is_none_or(is_another)
    }

    pub(crate) fn note_arrival(&mut self, received_at: Time, topic: &[u8]) {
        if self.note(received_at) {
            let topic = KeyValue::new(
                "messaging.destination.name",
                String::from_utf8_lossy(topic).into_owned(),
            );
            let span = self.span(received_at, "mqtt", "process".to_owned(), vec![topic]);
            self.spans.push(SpanData { start_time: received_at.into(), ..span });
        }
    }

    pub(crate) fn note_record(&mut self, record: &Record<'_>, topic: &str) {
        let Some(received_at) = record.received_at().filter(|time| self.note(*time)) else {
            return;
        };
        let place = vec![
            KeyValue::new("messaging.destination.name", topic.to_owned()),
            KeyValue::new("messaging.destination.partition.id", record.partition().to_string()),
            KeyValue::new("messaging.kafka.offset", record.offset()),
        ];
        let writer = if topic.ends_with(kafka::READINGS) { NORMALISER } else { INGRESS };
        let span = self.span(received_at, "kafka", format!("process {topic}"), place);
        self.spans.push(SpanData {
            parent_span_id: span_id(received_at, writer),
            parent_span_is_remote: true,
            ..span
        });
    }

    fn span(
        &self,
        received_at: Time,
        system: &'static str,
        name: String,
        mut attributes: Vec<KeyValue>,
    ) -> SpanData {
        let role = match self.service.split('.').next() {
            Some("mqtt-ingress") => INGRESS,
            Some("normaliser") => NORMALISER,
            _ => uuid::Uuid::new_v4().as_u64_pair().0,
        };
        attributes.extend([
            KeyValue::new("messaging.system", system),
            KeyValue::new("messaging.operation.name", "process"),
            KeyValue::new("messaging.operation.type", "process"),
        ]);
        let (ids, now) = ((trace_id(received_at), span_id(received_at, role)), clock::now().into());
        SpanData {
            span_context: SpanContext::new(
                ids.0,
                ids.1,
                TraceFlags::SAMPLED,
                false,
                TraceState::NONE,
            ),
            parent_span_id: SpanId::INVALID,
            parent_span_is_remote: false,
            span_kind: SpanKind::Consumer,
            name: name.into(),
            start_time: now,
            end_time: now,
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: InstrumentationScope::builder("culvert").build(),
        }
    }

    /// The batch is durable.
    pub(crate) fn end(self) {
        let Some(oldest) = self.oldest else { return };
        let now = clock::now();
        self.metrics.note_latency(now.since(oldest));
        let Some(tracer) = self.tracer else { return };
        self.spans
            .into_iter()
            .for_each(|span| tracer.spans.on_end(SpanData { end_time: now.into(), ..span }));
    }
}

fn trace_id(received_at: Time) -> TraceId {
    (TRACE_PREFIX | u128::from(received_at.0.cast_unsigned())).into()
}

fn span_id(received_at: Time, role: u64) -> SpanId {
    (hash(received_at) ^ role).into()
}
