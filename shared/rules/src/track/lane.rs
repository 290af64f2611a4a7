//! One rule over the ring: its machine finds runs, and each run keeps the episode that it had.

use std::time::Duration;

use culvert_model::{AlertKind, Metrics, Time};
use serde::{Deserialize, Serialize};

use super::ring::Sample;
use super::{Limits, Terms};
use crate::span::{Outlet, Span};

/// How long a tentative run waits for a reading to contradict it.
pub(super) const HOLD: Duration = Duration::from_secs(10);

/// A rule that reads samples in order of time.
pub(super) trait Machine: Clone + Default + PartialEq {
    const KIND: AlertKind;
    /// Before each step, with when the device was last moved or rezeroed.
    fn reset(&mut self, _sample: &Sample, _reset_at: Option<Time>) {}
    fn step(&mut self, sample: &Sample, limits: &Limits, reset_at: Option<Time>);
    /// The newest, which may be over.
    fn run(&self) -> Option<Run>;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) start: Time,
    pub(super) end: Option<Time>,
    pub(super) standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Standing {
    Tentative,
    Firm,
    /// It turned out to be nothing.
    Void,
}

impl Run {
    /// Reopens the last run if it ended less than `rejoin` ago, so that a wavering value is one episode.
    pub(super) fn open(last: &mut Option<Run>, at: Time, rejoin: Duration, standing: Standing) {
        match last {
            Some(Run { end, standing: Standing::Firm, .. })
                if end.is_none_or(|end| at.since(end) < rejoin) =>
            {
                *end = None
            }
            _ => *last = Some(Run { start: at, end: None, standing }),
        }
    }

    pub(super) fn close(last: &mut Option<Run>, at: Time) {
        if let Some(Run { start, end: end @ None, .. }) = last {
            *end = Some(at.max(*start));
        }
    }

    fn holds(&self, time: Time) -> bool {
        self.start <= time && self.end.is_none_or(|end| time < end || time == self.start)
    }

    fn meets(&self, span: &Span) -> bool {
        self.holds(span.raised_at)
            || (span.raised_at <= self.start && span.cleared_at.is_none_or(|end| self.start < end))
    }
}

/// The reading that is being judged, which gives a new episode its id and evidence.
pub(super) struct Trigger<'a> {
    pub(super) at: Time,
    pub(super) evidence: &'a dyn Fn(AlertKind) -> Metrics,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Lane<M> {
    /// The machine after every sample up to `since`.
    base: M,
    since: Option<Time>,
    spans: Vec<Span>,
    /// The machine after the newest sample. Found again after a restore.
    #[serde(skip)]
    tail: Option<M>,
}

impl<M: Machine> Lane<M> {
    /// Takes the newest sample. Returns false if that needs a [`Lane::refold`].
    pub(super) fn append(&mut self, sample: &Sample, terms: &Terms<'_>) -> bool {
        let Some(tail) = &mut self.tail else { return false };
        let before = tail.run();
        terms.step(tail, sample);
        tail.run() == before
    }

    pub(super) fn refold(
        &mut self,
        samples: &[Sample],
        terms: &Terms<'_>,
        trigger: &Trigger<'_>,
        outlet: &mut Outlet<'_>,
    ) {
        let mut machine = self.base.clone();
        let mut runs = Vec::from_iter(machine.run());
        let mut note = |machine: &M| match (runs.last_mut(), machine.run()) {
            (Some(last), Some(run)) if last.start == run.start => *last = run,
            (_, run) => runs.extend(run),
        };
        for sample in self.unsettled(samples) {
            // A reset can end one run, and the same sample begin the next.
            machine.reset(sample, terms.reset_before(sample));
            note(&machine);
            terms.step(&mut machine, sample);
            note(&machine);
        }
        self.tail = Some(machine);
        runs.retain(|run| run.standing != Standing::Void);
        self.reconcile(&runs, trigger, outlet);
    }

    fn unsettled<'s>(&self, samples: &'s [Sample]) -> &'s [Sample] {
        &samples[samples.partition_point(|sample| Some(sample.at) <= self.since)..]
    }

    /// Gives each run the earliest-known span that lies in it, and withdraws the spans left over.
    fn reconcile(&mut self, runs: &[Run], trigger: &Trigger<'_>, outlet: &mut Outlet<'_>) {
        let mut unmatched = std::mem::take(&mut self.spans);
        unmatched.sort_by_key(|span| {
            (span.withdrawn, span.revision == 0, span.reported_at, span.triggered_at)
        });
        let mut take = |is_it: &dyn Fn(&Span) -> bool| {
            Some(unmatched.remove(unmatched.iter().position(is_it)?))
        };
        let by_trigger: Vec<_> =
            runs.iter().map(|run| take(&|span| run.holds(span.triggered_at))).collect();
        for (run, span) in runs.iter().zip(by_trigger) {
            let mut span = span
                .or_else(|| take(&|span| !span.withdrawn && run.meets(span)))
                .unwrap_or_else(|| match run.holds(trigger.at) {
                    true => Span::new(trigger.at, outlet.received_at, (trigger.evidence)(M::KIND)),
                    false => Span::new(run.start, outlet.received_at, Metrics::default()),
                });
            let is_news = match span.revision {
                0 => run.standing == Standing::Firm,
                _ => {
                    (span.raised_at, span.cleared_at, span.withdrawn) != (run.start, run.end, false)
                }
            };
            (span.raised_at, span.cleared_at, span.withdrawn) = (run.start, run.end, false);
            if is_news {
                outlet.publish(M::KIND, &mut span);
            }
            self.spans.push(span);
        }
        // Remembered, so that one which comes back goes on from its last revision.
        for mut span in unmatched.into_iter().filter(|span| span.revision > 0) {
            if !std::mem::replace(&mut span.withdrawn, true) {
                outlet.publish(M::KIND, &mut span);
            }
            self.spans.push(span);
        }
    }

    pub(super) fn has_overdue(&self, now: Time) -> bool {
        self.spans.iter().any(|span| is_overdue(span, now))
    }

    /// Publishes the tentative runs that nothing has contradicted.
    pub(super) fn release(&mut self, outlet: &mut Outlet<'_>) {
        let now = outlet.received_at;
        for span in self.spans.iter_mut().filter(|span| is_overdue(span, now)) {
            outlet.publish(M::KIND, span);
        }
    }

    pub(super) fn clear_all(&mut self, at: Time, outlet: &mut Outlet<'_>) {
        for span in self.spans.iter_mut().filter(|span| span.revision > 0 && span.is_open()) {
            outlet.clear(M::KIND, span, at);
        }
    }

    pub(super) fn is_raised(&self) -> bool {
        self.spans.iter().any(Span::is_open)
    }

    /// Marks the samples without which the machine would end up otherwise.
    pub(super) fn mark_decisive(
        &self,
        samples: &[Sample],
        terms: &Terms<'_>,
        is_decisive: &mut [bool],
    ) {
        let mut machine = self.base.clone();
        for (sample, is_decisive) in samples.iter().zip(is_decisive) {
            let before = machine.clone();
            terms.step(&mut machine, sample);
            *is_decisive |= machine != before;
        }
    }

    /// Takes the oldest samples into the base for good, and forgets the episodes that they ended.
    pub(super) fn settle(&mut self, oldest: &[Sample], terms: &Terms<'_>) {
        for sample in self.unsettled(oldest) {
            terms.step(&mut self.base, sample);
            self.since = Some(sample.at);
        }
        let current =
            self.base.run().filter(|run| run.standing != Standing::Void).map(|run| run.start);
        self.spans.retain(|span| {
            Some(span.raised_at) > self.since
                || (Some(span.raised_at) == current && !span.withdrawn)
        });
    }

    pub(super) fn since(&self) -> Option<Time> {
        self.since
    }
}

fn is_overdue(span: &Span, now: Time) -> bool {
    span.revision == 0 && span.reported_at + HOLD <= now
}
