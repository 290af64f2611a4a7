//! Publishes a table's changes to MQTT. Its slot moves only past what the broker has acknowledged.

mod pgoutput;
mod sender;
mod template;

use std::pin::pin;
use std::time::{Duration, Instant};

use culvert_model::{Fault, Reject, RejectCode, Rejected, Source};
use culvert_runtime::config::Outbound;
use culvert_runtime::mqtt::Publish;
use culvert_runtime::telemetry::Health;
use culvert_runtime::{Config, Service, clock};
use culvert_store::{Batch, Lsn, Slot, UserTable, WhenAbsent};
use futures_util::TryStreamExt;

use pgoutput::Decoder;
use sender::Sender;
use template::Template;

/// A round ends with the transaction that takes it past this many messages.
const ROUND_MESSAGES: i32 = 50_000;

const SHORTEST_REST: Duration = Duration::from_millis(50);

/// Each look decodes some old log again, so this many times as long is spent resting.
const REST_PER_LOOK: u32 = 4;

const MEASURE_EVERY: Duration = Duration::from_secs(2);

pub fn run(service: &Service) -> Result<(), Fault> {
    let config = &service.config;
    if config.outbound.is_empty() {
        return Err(Fault::fatal(
            "outbound has no table to publish",
            "Add an [outbound.NAME] section",
        ));
    }
    let parts = config
        .outbound
        .iter()
        .map(|(name, settings)| (service.part(name), name, settings))
        .collect();
    service.health.retire();
    service.side_by_side(parts, |(service, name, settings)| {
        let slot = config.slot_name(name);
        service.spawn(keep_measuring(service.clone(), slot.clone()));
        service.keep_trying(|| service.block_on(relay(&service, &slot, settings)))
    });
    Ok(())
}

/// Whether each section fits its table, and could have its slot. It creates nothing.
pub async fn check(config: &Config) -> Result<String, Fault> {
    let database = &config.connect_database().await?;
    for (name, settings) in &config.outbound {
        Template::new(settings, &database.user_table(&settings.table).await?)?;
        Slot { database, name: &config.slot_name(name) }.check().await?;
    }
    Ok(format!("tables: {}", config.outbound.len()))
}

async fn relay(service: &Service, name: &str, settings: &Outbound) -> Result<(), Fault> {
    let database = &service.config.connect_database().await?;
    let (table, slot) = (database.user_table(&settings.table).await?, Slot { database, name });
    let template = Template::new(settings, &table)?;
    slot.take(&table, &settings.operations).await?;
    let broker =
        service.config.broker(&settings.broker_name()).expect("the configuration is valid");
    // A round keeps its connection busy, and the sender must be able to ask about the lock meanwhile.
    let reader = Slot { database: &service.config.connect_database().await?, name };
    reader.prepare_to_peek().await?;
    let sender = Sender::new(service, broker, slot).await?;
    let mut relay = Relay { service, slot: reader, table: &table, template, sender };
    relay.sender.settle().await?;
    while !service.is_stopping() {
        service.health.clear(Health::WORK);
        let (started_at, (end, behind)) = (Instant::now(), relay.slot.backlog().await?);
        if behind > 0 {
            slot.verify(&table, &settings.operations).await?;
        }
        if behind <= 0 || relay.publish_until(end).await? == 0 {
            relay.sender.rest().await;
            service.rest(SHORTEST_REST.max(started_at.elapsed() * REST_PER_LOOK)).await;
        }
    }
    Ok(())
}

struct Relay<'a> {
    service: &'a Service,
    slot: Slot<'a>,
    table: &'a UserTable,
    template: Template<'a>,
    sender: Sender<'a>,
}

impl Relay<'_> {
    /// Returns how many changes there were.
    async fn publish_until(&mut self, end: Lsn) -> Result<usize, Fault> {
        let (mut decoder, mut rejects) = (Decoder::new(self.table), Vec::new());
        let (mut last, mut messages, mut changes) = (Lsn::from(0), 0, 0);
        let mut peeked = pin!(self.slot.peek(end, ROUND_MESSAGES).await?);
        while let Some((lsn, bytes)) = peeked.try_next().await? {
            (last, messages) = (lsn, messages + 1);
            let Some(change) = decoder.read(&bytes)? else { continue };
            changes += 1;
            match self.template.render(&change) {
                Ok(publish) => self.sender.send(publish).await?,
                Err(reject) => {
                    rejects.push(self.set_aside(template::whole(&change).as_bytes(), reject))
                }
            }
        }
        if changes > 0 {
            for Publish { topic, payload, .. } in self.sender.settle().await? {
                let reject =
                    RejectCode::OverLimit.because("the message is larger than the broker takes");
                let mqtt_topic = String::from_utf8_lossy(&topic).into_owned();
                rejects.push(Rejected { mqtt_topic, ..self.set_aside(&payload, reject) });
            }
            self.service.metrics.received.add(changes);
            self.service.metrics.written.add(changes - rejects.len());
        }
        if !rejects.is_empty() {
            let database = self.slot.database;
            database.migrate(self.service.config.gis.srid.0, WhenAbsent::Create).await?;
            database.write(&[Batch { rejects, ..Batch::default() }], &[]).await?;
        }
        self.slot.advance(if messages < ROUND_MESSAGES { end.max(last) } else { last }).await?;
        Ok(changes)
    }

    fn set_aside(&self, payload: &[u8], reject: Reject) -> Rejected {
        let source =
            Source { ingress: self.service.name.as_ref().into(), received_at: clock::stamp() };
        let rejected = Rejected {
            route: self.service.name.to_string(),
            ..Rejected::new(source, payload, reject)
        };
        self.service.metrics.note_reject(&rejected);
        rejected
    }
}

/// On a connection of its own, so that the figure goes on rising while the broker is away.
async fn keep_measuring(service: Service, name: String) {
    let measure = async || {
        let database = &service.config.connect_database().await?;
        while let Ok((_, behind)) = (Slot { database, name: &name }).backlog().await {
            service.metrics.slot_lag.set_for(&[("slot", &name)], behind.max(0));
            tokio::time::sleep(MEASURE_EVERY).await;
        }
        Ok::<_, Fault>(())
    };
    loop {
        _ = measure().await;
        tokio::time::sleep(MEASURE_EVERY).await;
    }
}
