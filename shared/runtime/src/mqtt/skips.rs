//! Notices messages that the broker holds as sent, and never sent.
//!
//! Mosquitto throws away the packets that do not fit behind a full socket, but still awaits their
//! acknowledgements. It sends them again only on a new connection.

use super::Publish;

/// A stock Mosquitto skips nothing until so many packets wait. Nor does a broker that takes its ids
/// from a pool often give so many in a row.
const QUEUED_PACKETS: usize = 1_000;

/// Once a skipped id is used again, acknowledging it deletes the skipped message.
const MOST_IDS_OWED: usize = 32_000;

/// In a second. In a flood, what is resent would be skipped again.
const CALM_MESSAGES: usize = 2_000;

/// Follows the packet ids of one connection.
#[derive(Default)]
pub(super) struct Skips {
    last_id: u16,
    /// Messages since the ids last jumped. Those that are resent may jump.
    in_a_row: usize,
    /// How far the ids have gone since the first that may have been skipped.
    ids_owed: usize,
    in_this_second: usize,
    was_flooded: bool,
    was_resending: bool,
    /// The broker's own count, when this connection began. A restart sets it back.
    dropped_before: u64,
    is_due: bool,
}

impl Skips {
    pub(super) fn new(dropped_by_broker: Option<u64>) -> Skips {
        Skips { dropped_before: dropped_by_broker.unwrap_or(0), ..Skips::default() }
    }

    pub(super) fn note(&mut self, &Publish { id, duplicate, retained, .. }: &Publish) {
        self.in_this_second += 1;
        if id == 0 {
            return;
        }
        // Ids pass over 0.
        let step = usize::from(id.wrapping_sub(self.last_id) - u16::from(id < self.last_id));
        if self.ids_owed > 0 || (step != 1 && self.in_a_row >= QUEUED_PACKETS) {
            self.ids_owed += step;
        }
        // Under MQTT 3.1.1 every new connection brings the retained messages, and skips them anew.
        let is_in_row = (step == 1 || duplicate) && !retained;
        self.in_a_row = if is_in_row { self.in_a_row + 1 } else { 1 };
        (self.last_id, self.was_resending) = (id, duplicate);
    }

    pub(super) fn end_second(&mut self, dropped_by_broker: Option<u64>) {
        let messages = std::mem::take(&mut self.in_this_second);
        self.was_flooded |= messages >= QUEUED_PACKETS / 2;
        let is_flood_over = messages == 0 && self.was_flooded && self.in_a_row >= QUEUED_PACKETS;
        // When the end of a flood is skipped, no id follows to show it.
        let has_dropped =
            dropped_by_broker.is_some_and(|count| count > 0 && count != self.dropped_before);
        self.is_due = (self.ids_owed > 0 && messages < CALM_MESSAGES)
            || (is_flood_over && (has_dropped || self.was_resending));
    }

    pub(super) fn need_a_new_connection(&self) -> bool {
        self.is_due || self.ids_owed > MOST_IDS_OWED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it asks for a new connection after these seconds of ids, resent or not.
    fn asks(seconds: &[&[(std::ops::Range<u32>, bool)]], dropped: Option<u64>) -> bool {
        let mut skips = Skips::new(Some(7));
        for runs in seconds {
            for (numbers, duplicate) in *runs {
                for id in numbers.clone().map(|number| (number % 65_535 + 1) as u16) {
                    skips.note(&Publish { id, duplicate: *duplicate, ..Publish::default() });
                }
            }
            skips.end_second(dropped);
        }
        skips.need_a_new_connection()
    }

    #[test]
    fn unbroken_ids_ask_for_nothing_also_where_they_start_again() {
        assert!(!asks(&[&[(60_000..200_000, false)], &[]], Some(7)));
    }

    #[test]
    fn a_jump_waits_for_a_calm_but_not_until_the_ids_come_round() {
        let flood = [(0..5_000, false), (6_000..9_000, false)];
        assert!(!asks(&[&flood], None));
        assert!(asks(&[&flood, &[(9_000..10_000, false)]], None));
        assert!(asks(&[&flood, &[(9_000..40_000, false)]], None));
    }

    #[test]
    fn ids_from_a_pool_ask_for_nothing() {
        assert!(!asks(&[&vec![(0..500, false); 100], &[]], None));
    }

    #[test]
    fn skipped_retained_messages_ask_for_nothing() {
        let mut skips = Skips::new(None);
        for id in (1..1_500).chain([3_000]) {
            skips.note(&Publish { id, retained: id < 1_500, ..Publish::default() });
        }
        skips.end_second(Some(1_500));
        skips.end_second(Some(1_500));
        assert!(!skips.need_a_new_connection());
    }

    #[test]
    fn silence_after_a_flood_asks_only_if_the_broker_has_dropped_some() {
        let flood = [(0..5_000, false)];
        assert!(asks(&[&flood, &[]], Some(8)));
        assert!(asks(&[&flood, &[]], Some(2)));
        assert!(!asks(&[&flood, &[]], None));
        assert!(!asks(&[&flood, &[(5_000..5_001, false)]], Some(8)));
    }

    #[test]
    fn only_a_long_resending_may_itself_have_been_cut_short() {
        assert!(asks(&[&[(0..600, true), (900..1_500, true)], &[]], None));
        assert!(!asks(&[&[(0..300, true), (900..1_200, true), (5_000..9_000, false)], &[]], None));
    }
}
