//! Buffers a site's messages on its gateway, and forwards them when the link is up.

mod uplink;

use culvert_decode::Route;
use culvert_model::Fault;
use culvert_runtime::Service;
use culvert_runtime::mqtt::{self, Source};
use culvert_runtime::spool::Spool;

use uplink::Uplink;

pub fn run(service: &Service) -> Result<(), Fault> {
    let config = &service.config;
    let edge = config.edge.as_ref().ok_or_else(|| {
        Fault::fatal("the edge has nowhere to forward to", "Set edge.id and edge.upstream.url")
    })?;
    let client_id = config.mqtt.client_id.clone().unwrap_or_else(|| edge.client_id());
    let source = Source::new(config, Route::MAIN_BROKER, &config.mqtt, client_id, None);

    service.health.wait(Route::MAIN_BROKER, "connecting to the site's broker".to_owned());
    let (spool, carrier) =
        (Spool::open(service, "edge", &source.client_id)?, &service.part("upstream"));
    // A full disk must not keep it from forwarding.
    source
        .earlier_filters
        .get_or_init(|| spool.exchange_filters(&source.filters).unwrap_or_default());
    let condition = || source.condition(&spool);
    mqtt::forward(service, &source, &spool, || {
        carrier.keep_trying(|| spool.carry(carrier, Uplink::open(carrier, edge, &condition)?))
    });
    Ok(())
}
