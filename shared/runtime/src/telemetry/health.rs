use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_model::Fault;
use parking_lot::{Mutex, MutexGuard};

use super::Metrics;

/// A loop reports at least every few seconds, also while it waits out an outage.
const HUNG_AFTER: Duration = Duration::from_secs(300);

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
    heard_at: Instant,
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
        Health {
            service,
            part: "".into(),
            metrics,
            state: Arc::new(Mutex::new(State { waits, heard_at: Instant::now() })),
        }
    }

    pub(crate) fn part(&self, name: &str) -> Health {
        let part = Health { part: format!("{name}: ").into(), ..self.clone() };
        let starting = Wait { why: format!("{name}: starting"), logged_at: Instant::now() };
        self.state.lock().waits.insert(part.named(Self::WORK), starting);
        part
    }

    fn named(&self, text: &str) -> String {
        format!("{}{text}", self.part)
    }

    pub fn report(&self, concern: &str, fault: &Fault) {
        let why = fault.to_string();
        let is_refusal = REFUSALS.iter().any(|words| why.to_lowercase().contains(words));
        self.metrics.faults.add(1);
        self.metrics.authentication_failures.add(is_refusal.into());
        self.wait(concern, why);
    }

    pub fn wait(&self, concern: &str, why: String) {
        let (mut state, why) = (self.heard_from(concern), self.named(&why));
        let is_known = |wait: &Wait| wait.why == why && wait.logged_at.elapsed() < REMIND_AFTER;
        if !state.waits.get(&self.named(concern)).is_some_and(is_known) {
            tracing::warn!("{why}");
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

    fn heard_from(&self, concern: &str) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if concern == Self::WORK {
            state.heard_at = Instant::now();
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

    pub(super) fn hangs(&self) -> Vec<String> {
        let silence = self.state.lock().heard_at.elapsed();
        let complaint = || format!("{}: its loop has not turned for {silence:.0?}", self.service);
        (silence > HUNG_AFTER).then(complaint).into_iter().collect()
    }
}
