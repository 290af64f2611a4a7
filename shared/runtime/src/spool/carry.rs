//! Sending the queue on, in order.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use culvert_model::{Fault, Parcel, Time};
use tokio::time::sleep;

use super::Spool;
use crate::kafka::Confirmation;
use crate::telemetry::{Health, Journeys};
use crate::{Service, pace};

pub const LOADS_IN_FLIGHT: usize = 16;

/// With the time that a confirmation takes, still inside that after which the disk takes over.
const LONGEST_REST: Duration = Duration::from_millis(40);

const PATIENCE: Duration = Duration::from_secs(5);
const LAST_WAIT: Duration = Duration::from_secs(3);

/// The next step.
pub trait Onward {
    /// As in "waiting for Kafka".
    const NAME: &str;
    /// A load is whole parcels, until they come to this.
    const LOAD_BYTES: usize;

    fn send(&mut self, load: &[&Parcel]) -> Result<Confirmation, Fault>;

    /// Called at least once a second.
    fn attend(&mut self) {}
}

struct Load {
    through: u64,
    received_at: Time,
    messages: usize,
    sent_at: Instant,
    journeys: Journeys,
    confirmation: Confirmation,
}

impl Spool {
    /// From the first unconfirmed parcel, until the spool is finished or the next step fails.
    pub fn carry<O: Onward>(&self, service: &Service, mut onward: O) -> Result<(), Fault> {
        let (mut in_flight, mut sent) = (VecDeque::<Load>::new(), self.queue.lock().confirmed);
        let is_abandoned = self.queue.lock().is_abandoned;
        while !(self.is_finished() || (is_abandoned && service.is_stopping())) {
            self.queue.lock().gathered_bytes = 0;
            let mut messages = 0;
            while in_flight.len() < LOADS_IN_FLIGHT
                && let parcels = self.next(sent, O::LOAD_BYTES)?
                && let Some((through, last)) = parcels.last()
            {
                let load: Vec<&Parcel> = parcels.iter().map(|(_, parcel)| &**parcel).collect();
                let count = load.iter().map(|parcel| parcel.messages()).sum();
                (sent, messages) = (*through, messages + count);
                let mut journeys = Journeys::new(service);
                let arrivals =
                    load.iter().flat_map(|parcel| &parcel.arrivals).filter(|it| !it.tick);
                arrivals.for_each(|it| journeys.note_arrival(it.received_at, &it.topic));
                in_flight.push_back(Load {
                    journeys,
                    through: sent,
                    received_at: last.last_received_at(),
                    messages: count,
                    sent_at: Instant::now(),
                    confirmation: onward.send(&load)?,
                });
                if load.iter().map(|parcel| parcel.bytes()).sum::<usize>() < O::LOAD_BYTES {
                    break;
                }
            }
            onward.attend();
            // An outage gives no error, so it shows only as a load that stays unconfirmed.
            match in_flight.front() {
                Some(oldest) if oldest.sent_at.elapsed() > PATIENCE => service
                    .health
                    .wait(Health::WORK, format!("waiting for {} to confirm messages", O::NAME)),
                _ => service.health.clear(Health::WORK),
            }
            service.block_on(self.rest(service, &mut in_flight, sent, messages))?;
        }
        // A load that is on its way would otherwise be sent again at the next start.
        let landed = async {
            while let Some(mut load) = in_flight.pop_front() {
                (&mut load.confirmation).await?;
                self.land(service, load);
            }
            Ok(())
        };
        service.block_on(async { tokio::time::timeout(LAST_WAIT, landed).await }).unwrap_or(Ok(()))
    }

    fn land(&self, service: &Service, load: Load) {
        self.confirm(load.through, load.received_at);
        service.metrics.written.add(load.messages);
        service.metrics.note_write(load.sent_at.elapsed());
        load.journeys.end();
    }

    /// Passes confirmations on as they come, until the next load has gathered and there is room.
    async fn rest(
        &self,
        service: &Service,
        in_flight: &mut VecDeque<Load>,
        sent: u64,
        last_messages: usize,
    ) -> Result<(), Fault> {
        let had_room = in_flight.len() < LOADS_IN_FLIGHT;
        let gathered = async {
            let linger = pace::linger(last_messages, LONGEST_REST);
            // The timer cannot wait for less.
            if linger >= Duration::from_millis(1) {
                _ = tokio::time::timeout(linger, self.has_load.notified()).await;
            }
            if !had_room || self.queue.lock().last <= sent {
                tokio::select! {
                    () = self.has_parcel.notified(), if had_room => {}
                    () = sleep(Duration::from_secs(1)) => {}
                }
            }
        };
        let mut gathered = std::pin::pin!(gathered);
        loop {
            let oldest = async { Some((&mut in_flight.front_mut()?.confirmation).await) };
            tokio::select! {
                biased;
                Some(outcome) = oldest => outcome?,
                () = &mut gathered => return Ok(()),
            }
            self.land(service, in_flight.pop_front().expect("it has just been confirmed"));
            if !had_room {
                return Ok(());
            }
        }
    }
}
