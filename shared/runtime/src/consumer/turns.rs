//! Keeps each connection's transactions in order, while the connections run side by side.

use futures_util::FutureExt;
use futures_util::future::Shared;

use crate::kafka::Confirmation;

/// Half of the assigned partitions, and the connection that writes them during a backlog.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Main,
    Helper,
}

/// The newest transaction of each lane.
#[derive(Default)]
pub(super) struct Turns([Option<Shared<Confirmation>>; 2]);

impl Turns {
    /// It begins once the earlier ones of these lanes have committed. If one fails it never does:
    /// that one's connection may still hold offsets without their rows.
    pub(super) fn queue(&mut self, lanes: &[Lane], transaction: Confirmation) -> Confirmation {
        let earlier = Vec::from_iter(lanes.iter().filter_map(|it| self.0[*it as usize].take()));
        let turn = async {
            for committed in earlier {
                committed.await?;
            }
            transaction.await
        };
        let turn = turn.boxed().shared();
        lanes.iter().for_each(|it| self.0[*it as usize] = Some(turn.clone()));
        Box::pin(turn)
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use culvert_model::Fault;

    use super::Lane::{Helper, Main};
    use super::*;

    /// Whether a quick transaction in these lanes commits, or `None` if it waits.
    fn commits(turns: &mut Turns, lanes: &[Lane]) -> Option<bool> {
        turns.queue(lanes, Box::pin(ready(Ok(())))).now_or_never().map(|it| it.is_ok())
    }

    #[test]
    fn a_slow_transaction_holds_up_only_those_that_follow_it_in_a_lane() {
        let mut turns = Turns::default();
        let _slow = turns.queue(&[Helper], Box::pin(pending()));
        assert_eq!(commits(&mut turns, &[Main]), Some(true));
        assert_eq!(commits(&mut turns, &[Helper]), None);
        assert_eq!(commits(&mut turns, &[Main, Helper]), None);
        assert_eq!(commits(&mut turns, &[Main]), None);
    }

    #[test]
    fn nothing_follows_a_failure_in_its_lane() {
        let mut turns = Turns::default();
        let _failed = turns.queue(&[Main], Box::pin(ready(Err(Fault::waiting_for("it", "down")))));
        assert_eq!(commits(&mut turns, &[Helper]), Some(true));
        assert_eq!(commits(&mut turns, &[Main]), Some(false));
        assert_eq!(commits(&mut turns, &[Main, Helper]), Some(false));
    }
}
