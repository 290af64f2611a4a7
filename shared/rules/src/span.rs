//! An episode as a rule remembers it.

use culvert_model::{AlertKind, Episode, Metrics, Text, Time, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    /// Gives the id, and so never changes.
    pub(crate) triggered_at: Time,
    pub(crate) reported_at: Time,
    pub(crate) evidence: Metrics,
    /// Zero until it has been published.
    pub(crate) revision: i64,
    pub(crate) raised_at: Time,
    pub(crate) cleared_at: Option<Time>,
    pub(crate) withdrawn: bool,
}

impl Span {
    pub(crate) fn new(at: Time, reported_at: Time, evidence: Metrics) -> Span {
        Span {
            triggered_at: at,
            reported_at,
            evidence,
            revision: 0,
            raised_at: at,
            cleared_at: None,
            withdrawn: false,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.cleared_at.is_none() && !self.withdrawn
    }
}

/// Where rules put the episodes of one sensor.
pub(crate) struct Outlet<'a> {
    pub(crate) sensor_id: &'a str,
    pub(crate) district: Option<&'a Text>,
    /// Of the message or tick that is being judged.
    pub(crate) received_at: Time,
    pub(crate) episodes: &'a mut Vec<Episode>,
}

impl Outlet<'_> {
    /// Publishes the span as it now stands, as its next revision.
    pub(crate) fn publish(&mut self, kind: AlertKind, span: &mut Span) {
        span.revision += 1;
        self.episodes.push(Episode {
            id: kind.episode_id(self.sensor_id, span.triggered_at),
            revision: span.revision,
            kind: kind.as_str().into(),
            sensor_id: self.sensor_id.into(),
            district: self.district.cloned(),
            raised_at: span.raised_at,
            cleared_at: span.cleared_at,
            reported_at: span.reported_at,
            evidence: span.evidence.clone(),
            withdrawn: span.withdrawn,
        });
    }

    /// Publishes its end, which is never before its start.
    pub(crate) fn clear(&mut self, kind: AlertKind, span: &mut Span, at: Time) {
        span.cleared_at = Some(at.max(span.raised_at));
        self.publish(kind, span);
    }
}

/// The open episode, if any, of a rule that only moves forward in time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Latch(Option<Box<Span>>);

impl Latch {
    pub(crate) fn is_raised(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn raise(
        &mut self,
        kind: AlertKind,
        at: Time,
        evidence: impl FnOnce() -> Metrics,
        outlet: &mut Outlet<'_>,
    ) {
        if self.0.is_none() {
            outlet.publish(
                kind,
                self.0.insert(Box::new(Span::new(at, outlet.received_at, evidence()))),
            );
        }
    }

    /// Raises it, or gives the open episode new evidence.
    pub(crate) fn revise(
        &mut self,
        kind: AlertKind,
        at: Time,
        evidence: Metrics,
        outlet: &mut Outlet<'_>,
    ) {
        let span = self
            .0
            .get_or_insert_with(|| Box::new(Span::new(at, outlet.received_at, Metrics::default())));
        span.evidence = evidence;
        outlet.publish(kind, span);
    }

    pub(crate) fn clear(&mut self, kind: AlertKind, at: Time, outlet: &mut Outlet<'_>) {
        if let Some(mut span) = self.0.take() {
            outlet.clear(kind, &mut span, at);
        }
    }
}

/// Evidence, of the values that are known.
pub(crate) fn numbers<const N: usize>(values: [(&str, Option<f64>); N]) -> Metrics {
    values.into_iter().filter_map(|(name, value)| Some((name, Value::Double(value?)))).collect()
}
