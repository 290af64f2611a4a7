use std::collections::VecDeque;

use culvert_model::{AlertKind, Episode, Metrics, Reading, Time};
use serde::{Deserialize, Serialize};

/// Six hours of readings a minute apart, and more.
const RECENT: usize = 384;

/// Before those, only samples beside a change are kept, which is enough to know a repeat.
const EDGES: usize = 128;

/// One rule's verdicts on one sensor, in event time. Each run of alarming ones is an episode.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    /// Episodes before this are forgotten, so a sample from then cannot be told from a repeat.
    horizon: Option<Time>,
    samples: VecDeque<Sample>,
    spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Sample {
    at: Time,
    alarming: bool,
}

/// An episode, less what the sensor and the rule supply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    triggered_at: Time,
    reported_at: Time,
    evidence: Metrics,
    revision: i64,
    raised_at: Time,
    cleared_at: Option<Time>,
}

impl Timeline {
    /// Places a verdict, and returns the spans that it begins or revises.
    pub(crate) fn record(
        &mut self,
        at: Time,
        alarming: bool,
        received_at: Time,
        evidence: impl Fn() -> Metrics,
    ) -> Vec<Span> {
        let mut revised = Vec::new();
        if self.place(Sample { at, alarming }) {
            revised = self.reconcile(|triggered_at| Span {
                triggered_at,
                reported_at: received_at,
                evidence: if triggered_at == at { evidence() } else { Metrics::default() },
                revision: 0,
                raised_at: Time::MIN,
                cleared_at: None,
            });
        }
        if self.samples.len() > RECENT + EDGES {
            self.forget_one();
        }
        revised
    }

    /// Whether the sample can have changed a run.
    fn place(&mut self, sample: Sample) -> bool {
        if Some(sample.at) <= self.horizon {
            return false;
        }
        let index = match self.samples.back() {
            Some(last) if last.at < sample.at => self.samples.len(),
            _ => self.samples.partition_point(|other| other.at < sample.at),
        };
        if let Some(same_time) = self.samples.get_mut(index).filter(|other| other.at == sample.at) {
            // Of two verdicts on one instant the alarm wins, in whichever order they come.
            let raises = sample.alarming && !same_time.alarming;
            same_time.alarming |= raises;
            return raises;
        }
        self.samples.insert(index, sample);
        sample.alarming != (index > 0 && self.samples[index - 1].alarming)
    }

    /// The start and end of each run of alarming samples.
    fn runs(&self) -> Vec<(Time, Option<Time>)> {
        let mut runs: Vec<(Time, Option<Time>)> = Vec::new();
        for sample in &self.samples {
            match (runs.last_mut(), sample.alarming) {
                (Some((_, end @ None)), false) => *end = Some(sample.at),
                (None | Some((_, Some(_))), true) => runs.push((sample.at, None)),
                _ => {}
            }
        }
        runs
    }

    /// Fits each span to the run that holds its trigger, and begins one for each other run.
    fn reconcile(&mut self, begin: impl Fn(Time) -> Span) -> Vec<Span> {
        let mut revised = Vec::new();
        let runs = self.runs();
        let mut known = std::mem::take(&mut self.spans).into_iter().peekable();
        for (start, end) in runs {
            let inside = |span: &Span| end.is_none_or(|end| span.triggered_at < end);
            let mut next = Some((start, known.next_if(inside).unwrap_or_else(|| begin(start))));
            while let Some((raised_at, mut span)) = next {
                // Where two episodes have met, each keeps its id and the first ends at the second.
                next = known.next_if(inside).map(|next| (next.raised_at, next));
                let cleared_at = next.as_ref().map(|(raised_at, _)| *raised_at).or(end);
                if (span.raised_at, span.cleared_at) != (raised_at, cleared_at) {
                    span = Span { revision: span.revision + 1, raised_at, cleared_at, ..span };
                    revised.push(span.clone());
                }
                self.spans.push(span);
            }
        }
        revised
    }

    fn forget_one(&mut self) {
        let alarming = |index: usize| self.samples[index].alarming;
        let is_inner =
            |&i: &usize| alarming(i - 1) == alarming(i) && alarming(i) == alarming(i + 1);
        if let Some(inner) = (1..EDGES).find(is_inner) {
            self.samples.remove(inner);
            return;
        }
        self.samples.pop_front();
        while self.samples.pop_front_if(|sample| sample.alarming).is_some() {}
        self.horizon = self.samples.front().map(|sample| sample.at);
        self.spans.retain(|span| Some(span.triggered_at) > self.horizon);
    }
}

impl Span {
    pub(crate) fn episode(self, kind: AlertKind, reading: &Reading) -> Episode {
        Episode {
            id: kind.episode_id(&reading.sensor_id, self.triggered_at),
            revision: self.revision,
            kind: kind.as_str().into(),
            sensor_id: reading.sensor_id.clone(),
            district: reading.district.clone(),
            raised_at: self.raised_at,
            cleared_at: self.cleared_at,
            reported_at: self.reported_at,
            evidence: self.evidence,
            withdrawn: false,
        }
    }
}
