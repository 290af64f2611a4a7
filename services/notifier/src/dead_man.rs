//! Pings an outside monitor while ticks cross the whole pipeline. When Kafka or Culvert itself is
//! down, that monitor is the only one who can say so.

use std::collections::HashMap;
use std::time::Duration;

use culvert_model::{Fault, Text, Time};
use culvert_rules::districts::FORGET_INGRESS_AFTER;
use culvert_rules::silence::Report;
use culvert_runtime::kafka::{self, Cluster, Follower};
use culvert_runtime::telemetry::Health;
use culvert_runtime::{Service, clock};

use crate::transport;

pub(crate) fn run(service: &Service) -> Result<(), Fault> {
    let Some(url) = &service.config.notifier.dead_man_url else { return Ok(()) };
    let cluster = Cluster::open(service)?;
    let readings = cluster.log(kafka::READINGS)?;
    let silences = cluster.single_log(kafka::SILENCES)?;
    let http = transport::http_client()?;
    let blind_after = service.config.alerts.blind_after();
    let mut reports = Follower::<Report>::of_tail(&cluster, &silences)?;
    // By ingress, the last tick that each partition of the alert service has judged.
    let mut ticks = HashMap::<Text, Vec<Time>>::new();
    let mut earlier_ends = None;
    while !service.is_stopping() {
        service.health.clear(Health::WORK);
        let mut round = || {
            reports.catch_up(|report| {
                let times = ticks
                    .entry(report.ingress)
                    .or_insert_with(|| vec![Time(0); readings.partitions as usize]);
                if let Some(time) = times.get_mut(report.partition as usize) {
                    *time = report.at.max(*time);
                }
            })?;
            ticks.retain(|_, times| {
                times.iter().any(|at| clock::now().since(*at) < FORGET_INGRESS_AFTER)
            });
            let is_fresh = !ticks.is_empty()
                && ticks.values().flatten().all(|at| clock::now().since(*at) < blind_after);
            let Some(ends) =
                earlier_ends.replace(cluster.whole(&readings)?.offsets).filter(|_| is_fresh)
            else {
                return Ok(());
            };
            // The ticks of the last round must be through the sink too, where there is one.
            let stored = cluster.observer("postgis-sink")?.next_offsets(&readings)?;
            if stored.iter().all(Option::is_none)
                || stored.iter().zip(ends).all(|(next, range)| *next >= Some(range.end))
            {
                service.block_on(transport::request(http.get(url.clone()), "the dead-man URL"))?;
            }
            Ok(())
        };
        match round() {
            Ok(()) => service.health.clear("ping"),
            Err(fault) => service.health.report("ping", &fault),
        }
        service.block_on(service.rest((blind_after / 2).min(Duration::from_mins(4))));
    }
    Ok(())
}
