use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_model::Fault;
use parking_lot::{Mutex, MutexGuard};

use super::Metrics;

/// A loop reports at least every few seconds, also while it waits out an outage.
const HUNG_AFTER: Duration = Duration::from_secs(300);

/// Connecting and joining for this long is no cause for a warning.
const USUAL_START: Duration = Duration::from_secs(5);

const REMIND_AFTER: Duration = Duration::from_secs(30);

/// How the servers, and OpenSSL, say that a credential or a certificate will not do.
const REFUSALS: [&str; 8] = [
    "authentication",
    "pg_hba.conf",
    "401 unauthorized",
    "403 forbidden",
    "certificate verify failed",
    "valid client certificate",
    "ssl alert",
    "authorization failed",
];

/// What a service is waiting for, by concern. With nothing, it is ready.
#[derive(Clone)]
pub struct Health {
    service: &'static str,
    /// Empty, or the name of a part and a colon.
    part: Arc<str>,
    metrics: Arc<Metrics>,
    state: Arc<Mutex<State>>,
}

struct State {
    waits: BTreeMap<String, Wait>,
    /// By part, so that no loop speaks for another.
    heard_at: BTreeMap<Arc<str>, Instant>,
    started_at: Instant,
}

struct Wait {
    why: String,
    logged_at: Instant,
}

impl Health {
    /// The service's own loop, whose silence means that it hangs.
    pub const WORK: &str = "work";

    pub(crate) fn new(service: &'static str, metrics: Arc<Metrics>) -> Health {
        let starting = Wait { why: "starting".to_owned(), logged_at: Instant::now() };
        let waits = BTreeMap::from([(Self::WORK.to_owned(), starting)]);
        metrics.ready.set(0);
        let (part, now) = (Arc::<str>::from(""), Instant::now());
        let state = State { waits, heard_at: [(part.clone(), now)].into(), started_at: now };
        Health { service, part, metrics, state: Arc::new(state.into()) }
    }

    pub(crate) fn part(&self, name: &str) -> Health {
        let part = Health { part: format!("{name}: ").into(), ..self.clone() };
        let starting = Wait { why: format!("{name}: starting"), logged_at: Instant::now() };
        part.heard_from(Self::WORK).waits.insert(part.named(Self::WORK), starting);
        part
    }

    /// For a part that has ended, or a service with no loop but those of its parts.
    pub fn retire(&self) {
        self.clear(Self::WORK);
        self.state.lock().heard_at.remove(&self.part);
    }

    fn named(&self, text: &str) -> String {
        format!("{}{text}", self.part)
    }

    pub fn report(&self, concern: &str, fault: &Fault) {
        let why = fault.to_string();
        let is_refusal = REFUSALS.iter().any(|words| why.to_lowercase().contains(words));
        self.metrics.faults.add(1);
        self.metrics.authentication_failures.add(is_refusal.into());
        self.note(concern, why, false);
    }

    pub fn wait(&self, concern: &str, why: String) {
        let is_usual = self.state.lock().started_at.elapsed() < USUAL_START;
        self.note(concern, why, is_usual);
    }

    fn note(&self, concern: &str, why: String, is_usual: bool) {
        let (mut state, why) = (self.heard_from(concern), self.named(&why));
        let is_known = |wait: &Wait| wait.why == why && wait.logged_at.elapsed() < REMIND_AFTER;
        if !state.waits.get(&self.named(concern)).is_some_and(is_known) {
            if is_usual {
                tracing::info!("{why}");
            } else {
                tracing::warn!("{why}");
            }
            state.waits.insert(self.named(concern), Wait { why, logged_at: Instant::now() });
            self.metrics.ready.set(0);
        }
    }

    pub fn clear(&self, concern: &str) {
        let mut state = self.heard_from(concern);
        if state.waits.remove(&self.named(concern)).is_some() && state.waits.is_empty() {
            tracing::info!("ready");
            self.metrics.ready.set(1);
        }
    }

    /// The loop is turning, but what it last reported still holds.
    pub(crate) fn go_on_waiting(&self, concern: &str) {
        drop(self.heard_from(concern));
    }

    fn heard_from(&self, concern: &str) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if concern == Self::WORK {
            state.heard_at.insert(self.part.clone(), Instant::now());
        }
        state
    }

    pub(super) fn waits(&self) -> Vec<String> {
        self.state
            .lock()
            .waits
            .values()
            .map(|wait| format!("{}: {}", self.service, wait.why))
            .collect()
    }

    pub(super) fn hangs(&self, now: Instant) -> Vec<String> {
        let complaint = |(part, heard_at): (&Arc<str>, &Instant)| {
            let silence = Some(now - *heard_at).filter(|silence| *silence > HUNG_AFTER)?;
            Some(format!("{}: {part}its loop has not turned for {silence:.0?}", self.service))
        };
        self.state.lock().heard_at.iter().filter_map(complaint).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Telemetry;

    #[test]
    fn a_part_that_turns_hides_none_that_hangs() {
        let health =
            Health::new("alerts", Metrics::new(&Telemetry::new().meter(), "alerts").into());
        let districts = health.part("districts");
        std::thread::sleep(Duration::from_millis(1));
        let later = Instant::now() + HUNG_AFTER;
        health.clear(Health::WORK);
        assert_eq!(health.hangs(later), ["alerts: districts: its loop has not turned for 300s"]);

        health.retire();
        let much_later = Instant::now() + HUNG_AFTER;
        districts.clear(Health::WORK);
        assert_eq!(health.hangs(much_later), [""; 0]);
    }
}
