use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use culvert_model::{RejectCode, Rejected};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{self, Histogram, Meter};

use crate::clock;

/// Every metric. Each has the label `service`; other labels come from closed sets.
pub struct Metrics {
    pub received: Counter,
    pub written: Counter,
    pub ignored: Counter,
    pub conflicts: Counter,
    pub sequence_gaps: Counter,
    pub frames_missed: Counter,
    pub last_wills: Counter,
    pub slot_lag: Gauge,
    pub(crate) lag: Gauge,
    pub authentication_failures: Counter,
    pub(crate) mqtt_connections: Counter,
    pub(crate) mqtt_connected: Gauge,
    pub(crate) mqtt_sessions_lost: Counter,
    pub(crate) mqtt_unprotected: Gauge,
    pub(crate) broker_dropped: Gauge,
    pub(crate) spooled: Gauge,
    pub(crate) spool_dropped: Counter,
    pub(crate) spools_damaged: Gauge,
    pub(crate) expired: Counter,
    pub(crate) faults: Counter,
    pub(crate) ready: Gauge,
    pub(crate) last_record: Gauge,
    rejects: Counter,
    write_duration: Histogram<f64>,
    latency: Histogram<f64>,
    service: KeyValue,
    reject_logged_at: AtomicI64,
}

impl Metrics {
    pub(crate) fn new(meter: &Meter, service: &'static str) -> Metrics {
        let service = KeyValue::new("service", service);
        let labelled = |name: &str, help| {
            let counter = meter.u64_counter(format!("culvert_{name}")).with_description(help);
            Counter(counter.build(), service.clone())
        };
        let counter = |name, help| {
            let counter = labelled(name, help);
            counter.0.add(0, std::slice::from_ref(&service));
            counter
        };
        let gauge = |name: &str, help| {
            let gauge = meter.i64_gauge(format!("culvert_{name}")).with_description(help);
            Gauge(gauge.build(), service.clone())
        };
        let rejects = labelled("rejects", "Records set aside, by cause");
        // A series that began at its first value would hide that rise from `increase()`.
        RejectCode::ALL.iter().for_each(|code| {
            rejects.0.add(0, &[KeyValue::new("code", code.as_str()), service.clone()])
        });
        Metrics {
            received: counter("records_received", "MQTT messages or Kafka records read"),
            written: counter("records_written", "Kafka records confirmed, or rows changed"),
            ignored: counter(
                "records_ignored",
                "Messages that hold no reading, and readings past the database's retention",
            ),
            rejects,
            conflicts: counter("conflicts", "Readings in which a later message overruled a value"),
            expired: counter(
                "records_expired",
                "Records that retention removed before they were read",
            ),
            sequence_gaps: counter(
                "sequence_gaps",
                "Sparkplug messages that showed an earlier one to be missing",
            ),
            frames_missed: counter("frames_missed", "Jumps in LoRaWAN frame counters, in frames"),
            last_wills: counter("last_wills", "Messages that said a sensor is offline"),
            lag: gauge("lag_records", "Records after the last that the stage's group committed"),
            slot_lag: gauge("slot_lag_bytes", "Write-ahead log that the slot has not confirmed"),
            authentication_failures: counter(
                "authentication_failures",
                "Attempts in which a credential or a certificate was refused",
            ),
            faults: counter("faults", "Attempts that failed and are made again"),
            mqtt_connections: counter("mqtt_connections", "Connections that a source accepted"),
            mqtt_connected: gauge("mqtt_connected", "1 while connected to the source"),
            mqtt_sessions_lost: counter("mqtt_sessions_lost", "Connections that found no session"),
            mqtt_unprotected: gauge(
                "mqtt_unprotected",
                "1 where the broker keeps nothing during an outage",
            ),
            broker_dropped: gauge(
                "broker_dropped_messages",
                "Mosquitto's own count, for all its clients",
            ),
            spooled: gauge("spool_messages", "Messages that wait on disk"),
            spool_dropped: counter("spool_dropped", "Messages that spool.overflow gave up"),
            spools_damaged: gauge("spool_damaged_files", "Spool files that were set aside, unsent"),
            ready: gauge("ready", "1 while the service waits for nothing"),
            last_record: gauge("last_record_timestamp_seconds", "When a record was last read"),
            write_duration: (meter.f64_histogram("culvert_write_duration_seconds"))
                .with_description("From the start of a batch's write until it is durable")
                .with_boundaries(vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0])
                .build(),
            latency: (meter.f64_histogram("culvert_latency_seconds"))
                .with_description(
                    "From the receipt of a batch's oldest message until the batch is durable",
                )
                .with_boundaries(vec![
                    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0, 3600.0,
                ])
                .build(),
            service,
            reject_logged_at: AtomicI64::new(0),
        }
    }

    pub(crate) fn note_received(&self, records: usize) {
        if records > 0 {
            self.received.add(records);
            self.last_record.set(clock::now().0 / 1_000_000);
        }
    }

    pub(crate) fn note_write(&self, took: Duration) {
        self.write_duration.record(took.as_secs_f64(), std::slice::from_ref(&self.service));
    }

    pub(super) fn note_latency(&self, latency: Duration) {
        self.latency.record(latency.as_secs_f64(), std::slice::from_ref(&self.service));
    }

    /// Counts every reject, and logs one a second.
    pub fn note_reject(&self, rejected: &Rejected) {
        let Rejected { code, mqtt_topic, reason, .. } = rejected;
        self.rejects.0.add(1, &[KeyValue::new("code", code.to_string()), self.service.clone()]);
        let second = clock::now().0 / 1_000_000;
        if self.reject_logged_at.swap(second, Relaxed) != second {
            tracing::warn!(mqtt_topic, reason, "set a message aside");
        }
    }
}

pub struct Counter(metrics::Counter<u64>, KeyValue);

impl Counter {
    pub fn add(&self, count: usize) {
        if count > 0 {
            self.0.add(count as u64, std::slice::from_ref(&self.1));
        }
    }
}

pub struct Gauge(metrics::Gauge<i64>, KeyValue);

impl Gauge {
    pub(crate) fn set(&self, value: i64) {
        self.0.record(value, std::slice::from_ref(&self.1));
    }

    pub(crate) fn set_for_broker(&self, broker: &str, value: i64) {
        self.set_for(&[("broker", broker)], value);
    }

    pub fn set_for(&self, labels: &[(&'static str, &str)], value: i64) {
        let labels = labels.iter().map(|(name, value)| KeyValue::new(*name, value.to_string()));
        self.0.record(value, &Vec::from_iter(labels.chain([self.1.clone()])));
    }
}
