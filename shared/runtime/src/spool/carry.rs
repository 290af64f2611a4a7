//! Sending the queue on, in order.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use culvert_model::{Fault, Parcel, Time};
use tokio::time::timeout;

use super::Spool;
use crate::Service;
use crate::kafka::Confirmation;
use crate::pace;
use crate::telemetry::{Health, Journeys};

/// With the time that a confirmation takes, still inside that after which the disk takes over.
const LONGEST_REST: Duration = Duration::from_millis(40);

const SECOND: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);
const LAST_WAIT: Duration = Duration::from_secs(3);

/// The next step.
pub trait Onward {
    /// As in "waiting for Kafka".
    const NAME: &str;
    /// A load is whole parcels, until they come to this.
    const LOAD_BYTES: usize;
    const LOADS_IN_FLIGHT: usize;

    fn send(&mut self, load: &[&Parcel]) -> Result<Confirmation, Fault>;

    /// Called at least every two seconds.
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
            let mut linger = Duration::ZERO;
            while in_flight.len() < O::LOADS_IN_FLIGHT
                && let parcels = self.next(sent, O::LOAD_BYTES)?
                && let Some((through, last)) = parcels.last()
            {
                let load: Vec<&Parcel> = parcels.iter().map(|(_, parcel)| &**parcel).collect();
                let count = load.iter().map(|parcel| parcel.messages()).sum();
                sent = *through;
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
                    linger = pace::linger(count, LONGEST_REST);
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
            service.block_on(async {
                tokio::select! {
                    biased;
                    Err(fault) = self.land(service, &mut in_flight, 0) => return Err(fault),
                    () = self.gathered(sent, linger) => {}
                }
                let room = self.land(service, &mut in_flight, O::LOADS_IN_FLIGHT - 1);
                timeout(SECOND, room).await.unwrap_or(Ok(()))
            })?;
        }
        // A load that is on its way would otherwise be sent again at the next start.
        let landing = async { timeout(LAST_WAIT, self.land(service, &mut in_flight, 0)).await };
        service.block_on(landing).unwrap_or(Ok(()))
    }

    /// Passes confirmations on as they come, until only `left` loads are in flight. Safe to cancel.
    async fn land(
        &self,
        service: &Service,
        in_flight: &mut VecDeque<Load>,
        left: usize,
    ) -> Result<(), Fault> {
        while in_flight.len() > left {
            (&mut in_flight[0].confirmation).await?;
            let load = in_flight.pop_front().expect("it has just been confirmed");
            self.confirm(load.through, load.received_at);
            service.metrics.written.add(load.messages);
            service.metrics.note_write(load.sent_at.elapsed());
            load.journeys.end();
        }
        Ok(())
    }

    /// Resolves once a load that follows `sent` has gathered, or after a quiet second.
    async fn gathered(&self, sent: u64, linger: Duration) {
        // The timer cannot wait for less.
        if linger >= Duration::from_millis(1) {
            _ = timeout(linger, self.has_load.notified()).await;
        }
        if self.queue.lock().last <= sent {
            _ = timeout(SECOND, self.has_parcel.notified()).await;
        }
    }
}
