use std::collections::HashMap;
use std::time::{Duration, Instant};

use culvert_model::{Actions, Asset, Episode, Fault, Keyed, Register, Text, Time};
use culvert_runtime::config::{Channel, Destination};
use culvert_runtime::consumer::{self, Offsets, Stage};
use culvert_runtime::kafka::{self, AvroReader, Cluster, Confirmation, Mirror, Record};
use culvert_runtime::{Backoff, Service, clock};

use crate::ledger::{Entry, Policy, Standing};
use crate::notice::{Notice, Occasion, district};
use crate::transport::Transport;

/// A new channel tells of what ended within this before its first start.
const RECENT_HISTORY: Duration = Duration::from_hours(24);

/// Then the loop gets to record what has been told.
const LONGEST_TURN: Duration = Duration::from_secs(1);

const DELIVERY: &str = "delivery";

pub(crate) fn run(service: &Service, channel: &Channel) -> Result<(), Fault> {
    let (settings, transport) =
        (&service.config.notifier, Transport::new(&service.config, channel)?);
    let cluster = Cluster::open(service)?;
    let inputs = [cluster.log(kafka::ALERTS)?];
    let policy = Policy {
        is_stateful: matches!(transport.destination, Destination::Alertmanager(_)),
        tells_clears: channel.clears,
        remind_after: settings.remind_after.0,
        reminders: settings.reminders.into(),
        history_until: first_start(service, &cluster)? - RECENT_HISTORY,
    };
    let stage = Teller {
        service,
        channel,
        policy,
        transport,
        episodes: AvroReader::new(service)?,
        register: Mirror::open(&cluster)?,
        actions: Mirror::open(&cluster)?,
        failures: HashMap::new(),
        backoff: Backoff::default(),
        retry_at: Instant::now(),
    };
    consumer::run(&cluster, &inputs, stage)
}

fn first_start(service: &Service, cluster: &Cluster) -> Result<Time, Fault> {
    let (key, now) = (format!("started {}", service.name), clock::now());
    match cluster.recall(&key).and_then(|time| time.parse().ok()) {
        Some(time) => Ok(time),
        None => service.keep_trying(|| cluster.remember(&key, &now.to_string())).map(|()| now),
    }
}

struct Teller<'a> {
    service: &'a Service,
    channel: &'a Channel,
    policy: Policy,
    transport: Transport<'a>,
    episodes: AvroReader<Episode>,
    register: Mirror<Register>,
    actions: Mirror<Actions>,
    /// By episode. One that the other side always refuses goes last, and so holds up no other.
    failures: HashMap<Text, u32>,
    backoff: Backoff,
    retry_at: Instant,
}

impl Stage for Teller<'_> {
    type State = Entry;

    fn apply(&mut self, record: &Record<'_>, ledger: &mut Keyed<Entry>) -> Result<(), Fault> {
        let Ok(episode) = self.episodes.read(record.value())? else { return Ok(()) };
        let known = ledger.get(&episode.id).and_then(|entry| entry.episode.as_ref());
        if self.channel.carries(&episode.kind)
            && known.is_none_or(|known| known.revision < episode.revision)
        {
            ledger.change(&episode.id.clone()).revise(episode, clock::now());
        }
        Ok(())
    }

    fn attend(&mut self, ledger: &mut Keyed<Entry>) -> Result<(), Fault> {
        self.register.catch_up()?;
        self.actions.catch_up()?;
        let (started_at, now) = (Instant::now(), clock::now());
        if started_at < self.retry_at {
            return Ok(());
        }
        let (mut owed, mut expired) = (Vec::new(), Vec::new());
        for (id, entry) in ledger.iter() {
            match entry.owed(&self.policy, |episode| self.standing(episode, now), now) {
                Some(occasion) => owed.push((id.clone(), entry.seen_at, occasion)),
                None if entry.has_expired(self.service.config.kafka.retention.0, now) => {
                    expired.push(id.clone())
                }
                None => {}
            }
        }
        for id in expired {
            ledger.remove(&id);
        }
        owed.sort_by_key(|(id, seen_at, occasion)| {
            (self.failures.get(id).copied(), *occasion != Occasion::Raised, *seen_at)
        });
        for (id, _, occasion) in owed {
            if started_at.elapsed() > LONGEST_TURN
                || self.service.is_stopping()
                || !self.tell(&id, occasion, ledger)
            {
                break;
            }
        }
        Ok(())
    }

    /// What is owed is in the ledger, so a batch has nothing else to make durable.
    fn write(&mut self, _: &Offsets) -> Result<Confirmation, Fault> {
        Ok(Box::pin(std::future::ready(Ok(()))))
    }

    fn discard(&mut self) {}
}

impl Teller<'_> {
    fn asset(&self, episode: &Episode) -> Option<&Asset> {
        self.register.whereabouts(&episode.sensor_id, episode.raised_at).asset()
    }

    fn standing(&self, episode: &Episode, now: Time) -> Standing {
        let asset = self.asset(episode);
        let asset_id = asset.map(|asset| asset.asset_id.as_str());
        let is_suppressed =
            self.actions.is_suppressed(episode, asset_id, district(episode, asset), now);
        Standing {
            is_acknowledged: self.actions.is_acknowledged(episode),
            is_muted: is_suppressed || self.actions.is_shelved(episode, now),
        }
    }

    /// Returns whether it was accepted.
    fn tell(&mut self, id: &Text, occasion: Occasion, ledger: &mut Keyed<Entry>) -> bool {
        let Some(episode) = ledger.get(id).and_then(|entry| entry.episode.as_ref()) else {
            return true;
        };
        let notice = Notice { occasion, episode, asset: self.asset(episode), now: clock::now() };
        if let Err(fault) = self.service.block_on(self.transport.send(&notice)) {
            self.service.health.report(DELIVERY, &fault);
            *self.failures.entry(id.clone()).or_default() += 1;
            self.retry_at = Instant::now() + self.backoff.next_delay();
            return false;
        }
        tracing::debug!(summary = notice.summary(), "told");
        ledger.change(id).note_told(occasion, &self.policy, clock::now());
        self.service.health.clear(DELIVERY);
        self.service.metrics.written.add(1);
        self.failures.remove(id);
        self.backoff = Backoff::default();
        true
    }
}
