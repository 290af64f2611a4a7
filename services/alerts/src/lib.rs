//! Turns readings into alarm episodes, in two stages: one for each partition's sensors, and one
//! where all their silences meet.

mod districts;
mod sensors;

use culvert_model::{Episode, Fault};
use culvert_runtime::Service;
use culvert_runtime::kafka::{Outbox, Output};

pub fn run(service: &Service) -> Result<(), Fault> {
    type Run = fn(&Service) -> Result<(), Fault>;
    let stages: Vec<(Service, Run)> =
        vec![(service.clone(), sensors::run), (service.part("districts"), districts::run)];
    service.side_by_side(stages, |(service, run)| run(&service));
    Ok(())
}

fn publish(
    episodes: &mut Vec<Episode>,
    outbox: &mut Outbox,
    topic: &Output<Episode>,
) -> Result<(), Fault> {
    for episode in episodes.drain(..) {
        let Episode { id, kind, sensor_id, raised_at, revision, .. } = &episode;
        if *revision == 1 {
            tracing::debug!(?sensor_id, %raised_at, "{kind}");
        }
        outbox.push_or_stop(topic, id, &episode)?;
    }
    Ok(())
}
