use std::collections::VecDeque;

use culvert_model::{Fault, Parcel};

use super::window::Window;
use super::{Connection, Outgoing, Publish};
use crate::kafka::Confirmation;
use crate::spool::Spool;

/// Past either of these the socket is not read. A broker may overrun its window, and QoS 0 has none.
const MOST_BYTES: usize = 32 << 20;
const MOST_ARRIVALS: usize = 100_000;

/// What has been handed on and is not yet durable, oldest first.
#[derive(Default)]
pub(super) struct Pending {
    batches: VecDeque<Batch>,
    arrivals: usize,
    bytes: usize,
    pub(super) window: Window,
}

pub(super) struct Batch {
    confirmation: Confirmation,
    ids: Vec<u16>,
    /// For the edge that sent it.
    receipt: Option<Publish>,
    arrivals: usize,
    bytes: usize,
}

impl Batch {
    pub(super) fn acknowledge(self, link: &mut Connection) -> Result<(), Fault> {
        let acks = self.ids.into_iter().filter(|id| *id != 0).map(Outgoing::Ack);
        self.receipt
            .map(Outgoing::Publish)
            .into_iter()
            .chain(acks)
            .try_for_each(|packet| link.queue(packet))
    }
}

impl Pending {
    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.bytes < MOST_BYTES && self.arrivals < MOST_ARRIVALS
    }

    pub(super) fn may_hold_up_the_broker(&self) -> bool {
        self.window.may_be_full_at(self.arrivals)
    }

    pub(super) fn push(
        &mut self,
        spool: &Spool,
        parcel: Parcel,
        ids: Vec<u16>,
        receipt: Option<Publish>,
    ) {
        let (arrivals, bytes) = (parcel.arrivals.len(), parcel.bytes());
        (self.arrivals, self.bytes) = (self.arrivals + arrivals, self.bytes + bytes);
        self.batches.push_back(Batch {
            confirmation: spool.push(parcel),
            ids,
            receipt,
            arrivals,
            bytes,
        });
        self.window.note_owed(self.arrivals);
        if self.may_hold_up_the_broker() {
            spool.hurry();
        }
    }

    /// Only ever the oldest, so that acknowledgements keep their order. Safe to cancel.
    pub(super) async fn next_durable(&mut self) -> Option<Result<Batch, Fault>> {
        let outcome = (&mut self.batches.front_mut()?.confirmation).await;
        let batch = self.batches.pop_front()?;
        (self.arrivals, self.bytes) = (self.arrivals - batch.arrivals, self.bytes - batch.bytes);
        Some(outcome.map(|()| batch))
    }

    /// Forgets the packet ids of a dead connection: on the next they name other messages.
    pub(super) fn disown(&mut self) {
        self.batches.iter_mut().for_each(|batch| batch.ids.clear());
    }
}
