//! What ingress leaves in the layout topic: for `culvert status`, for its other replicas, and for
//! its own next start.

use std::collections::BTreeSet;
use std::time::Duration;

use culvert_model::{Fault, Filter};
use culvert_runtime::Service;
use culvert_runtime::kafka::Cluster;
use culvert_runtime::mqtt::{Condition, Source};
use culvert_runtime::spool::Spool;
use serde::Serialize;
use serde::de::DeserializeOwned;

const INTERVAL: Duration = Duration::from_secs(2);

/// All that a client id has ever used, since a broker will not list a session's filters.
const EVER_USED: &str = "filters ";
const GRANTED: &str = "granted ";

pub(crate) struct Reporter<'a> {
    pub(crate) service: &'a Service,
    pub(crate) cluster: &'a Cluster,
    pub(crate) source: &'a Source<'a>,
}

impl Reporter<'_> {
    fn key(&self, kind: &str, client_id: &str) -> String {
        format!("{kind}{} {client_id}", self.source.name)
    }

    fn recall<T: DeserializeOwned + Default>(&self, kind: &str, client_id: &str) -> T {
        let json = self.cluster.recall(&self.key(kind, client_id));
        json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    fn remember(&self, kind: &str, client_id: &str, value: impl Serialize) -> Result<(), Fault> {
        self.cluster.remember(&self.key(kind, client_id), &serde_json::json!(value).to_string())
    }

    /// Returns the filters that the client id had before.
    pub(crate) fn exchange_filters(&self) -> Result<Vec<String>, Fault> {
        let Source { client_id, filters, .. } = self.source;
        let earlier: Vec<String> = self.recall(EVER_USED, client_id);
        let all: BTreeSet<_> = earlier.iter().chain(filters).collect();
        self.remember(EVER_USED, client_id, all).map(|()| earlier)
    }

    /// Client ids that did this one's job, and so are its own earlier names.
    pub(crate) fn earlier_names(&self) -> Vec<String> {
        let Source { client_id, filters, .. } = self.source;
        let ids = self.cluster.recall_all(&self.key(GRANTED, "")).into_iter().map(|(id, _)| id);
        let did_this_job = |id: &String| {
            let granted: Vec<String> = self.recall(GRANTED, id);
            id != client_id && !granted.is_empty() && granted.iter().all(|it| filters.contains(it))
        };
        ids.filter(did_this_job).collect()
    }

    /// An old filter may be another replica's now, and is kept until that one has subscribed.
    fn may_give_up(&self, earlier: &[String]) -> bool {
        let (config, Source { name, broker, filters, .. }) = (&self.service.config, self.source);
        let has_subscribed = |replica| {
            let granted: Vec<String> =
                self.recall(GRANTED, &config.client_id(name, broker, replica));
            config
                .subscriptions(name, Some(replica))
                .iter()
                .map(Filter::subscription)
                .all(|it| granted.contains(&it))
        };
        let mut others = (0..config.ingress.replicas).filter(|it| *it != config.ingress.replica);
        earlier.iter().all(|it| filters.contains(it)) || others.all(has_subscribed)
    }

    pub(crate) fn keep_reporting(&self, earlier: &[String], spool: &Spool) -> Result<(), Fault> {
        let Reporter { service, source, .. } = self;
        let before = self.recall(Condition::KEY, &source.client_id);
        while !service.is_stopping() {
            if source.earlier_filters.get().is_none() {
                if self.may_give_up(earlier) {
                    source.earlier_filters.get_or_init(|| earlier.to_vec());
                } else {
                    tracing::info!(
                        "keeping its old filters until the other replicas have subscribed"
                    );
                    _ = self.cluster.refresh();
                }
            }
            let is_last = spool.is_finished();
            // The carrier reports an outage, and the next round tries again.
            _ = self.report(&before, spool);
            if is_last {
                break;
            }
            service.block_on(service.rest(INTERVAL));
        }
        Ok(())
    }

    fn report(&self, before: &Condition, spool: &Spool) -> Result<(), Fault> {
        let Source { client_id, filters, standing, .. } = self.source;
        let mut own = self.source.condition(spool);
        own.dropped_by_spool += before.dropped_by_spool;
        own.sessions_lost += before.sessions_lost;
        let edges = standing.lock().edges.clone().into_values();
        edges.chain([own]).try_for_each(|it| self.remember(Condition::KEY, &it.client_id, &it))?;
        if standing.lock().has_subscribed {
            self.remember(GRANTED, client_id, filters)
        } else {
            Ok(())
        }
    }
}
