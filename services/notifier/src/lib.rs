//! Tells people of alarm episodes.
//!
//! Each channel is a consumer group of its own, so a dead one delays no other. Its state is a
//! ledger of what it has told, and it sends what the ledger lacks: offsets decide nothing.

mod channel;
mod dead_man;
mod ledger;
mod notice;
mod transport;

use culvert_model::Fault;
use culvert_runtime::Service;

pub use transport::send_trial;

pub fn run(service: &Service) -> Result<(), Fault> {
    let settings = &service.config.notifier;
    if !settings.is_configured() {
        return Err(Fault::fatal(
            "the notifier has nobody to tell",
            "Add a [notifier.channels.NAME] section",
        ));
    }
    let channels =
        settings.channels.iter().map(|(name, channel)| (service.part(name), Some(channel)));
    let parts = channels
        .chain(settings.dead_man_url.as_ref().map(|_| (service.part("dead-man"), None)))
        .collect();
    service.health.retire();
    service.side_by_side(parts, |(part, channel)| match channel {
        Some(channel) => channel::run(&part, channel),
        None => dead_man::run(&part),
    });
    Ok(())
}
