//! How many unacknowledged messages a broker allows. It does not say, so this is learnt.

use std::mem::take;

/// The most that were owed at once, in this second and in the last.
#[derive(Default)]
pub(super) struct Window {
    peak: usize,
    last_peak: usize,
}

impl Window {
    pub(super) fn note_owed(&mut self, messages: usize) {
        self.peak = self.peak.max(messages);
    }

    pub(super) fn may_be_full_at(&self, messages: usize) -> bool {
        messages >= self.peak.max(self.last_peak)
    }

    /// Older peaks are forgotten, since a resumed session can begin with more than its window.
    pub(super) fn end_second(&mut self) {
        self.last_peak = take(&mut self.peak);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_full_with(window: &mut Window, messages: usize) -> bool {
        window.note_owed(messages);
        window.may_be_full_at(messages)
    }

    #[test]
    fn it_may_be_full_unless_more_have_been_owed() {
        let mut window = Window::default();
        let answers = [5, 20, 19, 20, 900, 20].map(|owed| is_full_with(&mut window, owed));
        assert_eq!(answers, [true, true, false, true, true, false]);
    }

    #[test]
    fn an_overrun_is_forgotten_after_a_whole_second_without_one() {
        let mut window = Window::default();
        window.note_owed(1_000);
        window.end_second();
        assert!(!is_full_with(&mut window, 20));
        window.end_second();
        assert!(!is_full_with(&mut window, 19));
        assert!(is_full_with(&mut window, 20));
    }
}
