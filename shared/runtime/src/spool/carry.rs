//! Sending the queue on, in order.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use culvert_model::{Fault, Parcel, Time};

use super::{Spool, lock};
use crate::kafka::Confirmation;
use crate::telemetry::Health;
use crate::{Service, pace};

pub const LOADS_IN_FLIGHT: usize = 16;

/// Well inside the time after which the disk takes over.
const LONGEST_REST: Duration = Duration::from_millis(20);

const PATIENCE: Duration = Duration::from_secs(5);

/// The next step.
pub trait Onward {
    /// As in "waiting for Kafka".
    const NAME: &str;
    /// A load is whole parcels, until they come to this.
    const LOAD_BYTES: usize;

    fn send(&mut self, load: &[&Parcel]) -> Result<Confirmation, Fault>;
}

struct Load {
    through: u64,
    received_at: Time,
    messages: usize,
    sent_at: Instant,
    confirmation: Confirmation,
}

impl Spool {
    /// From the first unconfirmed parcel, until the spool is closed or the next step fails.
    pub fn carry<O: Onward>(&self, service: &Service, mut onward: O) -> Result<(), Fault> {
        let (mut in_flight, mut sent) = (VecDeque::<Load>::new(), lock(&self.queue).confirmed);
        while !lock(&self.queue).is_closed {
            let mut messages = 0;
            while in_flight.len() < LOADS_IN_FLIGHT
                && let parcels = self.next(sent, O::LOAD_BYTES)?
                && let Some((through, last)) = parcels.last()
            {
                let load: Vec<&Parcel> = parcels.iter().map(|(_, parcel)| &**parcel).collect();
                let count = load.iter().map(|parcel| parcel.messages()).sum();
                (sent, messages) = (*through, messages + count);
                in_flight.push_back(Load {
                    through: sent,
                    received_at: last.last_received_at(),
                    messages: count,
                    sent_at: Instant::now(),
                    confirmation: onward.send(&load)?,
                });
            }
            if in_flight.len() < LOADS_IN_FLIGHT {
                std::thread::sleep(pace::linger(messages, LONGEST_REST));
            }
            // An outage gives no error, so it shows only as a load that stays unconfirmed.
            match in_flight.front() {
                Some(oldest) if oldest.sent_at.elapsed() > PATIENCE => service
                    .health
                    .wait(Health::WORK, format!("waiting for {} to confirm messages", O::NAME)),
                _ => service.health.clear(Health::WORK),
            }
            let oldest = async { Some((&mut in_flight.front_mut()?.confirmation).await) };
            let confirmed = service.block_on(async {
                tokio::select! {
                    biased;
                    Some(outcome) = oldest => outcome.map(|()| true),
                    () = self.wakes_carrier.notified() => Ok(false),
                    () = tokio::time::sleep(Duration::from_secs(1)) => Ok(false),
                }
            })?;
            if let Some(load) = in_flight.pop_front_if(|_| confirmed) {
                self.confirm(load.through, load.received_at);
                service.metrics.written.add(load.messages);
                service.metrics.note_write(load.sent_at.elapsed());
            }
        }
        Ok(())
    }
}
