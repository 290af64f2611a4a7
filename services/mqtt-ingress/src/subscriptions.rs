use std::collections::BTreeSet;

use culvert_decode::Route;
use culvert_model::{Fault, Filter};
use culvert_runtime::Config;
use culvert_runtime::config::Broker;
use culvert_runtime::kafka::Cluster;
use culvert_runtime::mqtt::Source;

/// What to subscribe to, and what to leave.
///
/// A persistent session keeps old filters, and one that overlaps a new filter would double
/// messages. A broker will not list them, so Kafka holds every filter that a client id has used.
pub(crate) fn source<'a>(
    cluster: &Cluster,
    config: &Config,
    name: &'a str,
    broker: &'a Broker,
    routes: &[&Route],
) -> Result<Source<'a>, Fault> {
    let client_id = config.client_id(name, broker);
    let disjoint = Filter::disjoint(routes.iter().map(|route| &route.filter));
    let filters: BTreeSet<_> = disjoint.iter().map(Filter::subscription).collect();

    let key = format!("filters {name} {client_id}");
    let earlier: BTreeSet<String> =
        cluster.recall(&key).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    if !earlier.is_superset(&filters) {
        cluster.remember(&key, &serde_json::json!(&earlier | &filters).to_string())?;
    }
    Ok(Source {
        name,
        broker,
        client_id,
        stale_filters: earlier.difference(&filters).cloned().collect(),
        filters: filters.into_iter().collect(),
        expects_session: !earlier.is_empty(),
    })
}
