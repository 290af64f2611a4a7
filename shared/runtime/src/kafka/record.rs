use std::cell::Cell;

use compact_str::format_compact;
use culvert_model::raw::{RECEIPT_HEADER, Receipt, TOPIC_HEADER};
use culvert_model::{Body, Event, Reject, RejectCode, Rejected, Source, Time};

use super::native::Message;

/// A record as it was read from Kafka.
pub struct Record<'a> {
    /// Which of the stage's inputs it came from.
    pub input: usize,
    message: Message<'a>,
    received_at: Cell<Option<Time>>,
}

impl<'a> Record<'a> {
    pub(crate) fn new(input: usize, message: impl Into<Message<'a>>) -> Record<'a> {
        Record { input, message: message.into(), received_at: Cell::new(None) }
    }

    pub fn key(&self) -> &[u8] {
        self.message.key()
    }

    pub fn value(&self) -> &[u8] {
        self.message.value()
    }

    pub fn partition(&self) -> i32 {
        self.message.partition()
    }

    pub fn offset(&self) -> i64 {
        self.message.offset()
    }

    pub fn appended_at(&self) -> Time {
        Time(self.message.timestamp_ms().saturating_mul(1000))
    }

    /// The MQTT topic and the receipt that ingress wrote beside the bytes.
    pub fn raw_headers(&self) -> Result<(&[u8], Receipt<'_>), Reject> {
        let (mut topic, mut receipt) = (None, None);
        for (name, value) in self.message.headers() {
            if name == TOPIC_HEADER.as_bytes() {
                topic = Some(value);
            } else if name == RECEIPT_HEADER.as_bytes() {
                receipt = Some(value);
            }
        }
        let Some((topic, receipt)) = topic.zip(receipt) else {
            let cause = format_args!(
                "the record lacks the headers `{TOPIC_HEADER}` and `{RECEIPT_HEADER}`"
            );
            return Err(RejectCode::Malformed.because(cause));
        };
        let receipt = Receipt::parse(receipt)?;
        self.received_at.set((!receipt.tick).then_some(receipt.received_at));
        Ok((topic, receipt))
    }

    /// Says which message the record came from, for latency and traces.
    pub fn holds(&self, event: &Event) {
        let is_news = matches!(event.body, Body::Reading(_) | Body::Presence(_));
        self.received_at.set(is_news.then_some(event.source.received_at));
    }

    /// Of its MQTT message, once a stage has read that far.
    pub(crate) fn received_at(&self) -> Option<Time> {
        self.received_at.get()
    }

    /// Sets aside a record that does not say which message it came from. Its place names it.
    pub fn unreadable(&self, reject: Reject) -> Rejected {
        let source = Source {
            ingress: format_compact!(
                "{}/{}@{}",
                String::from_utf8_lossy(self.message.topic()),
                self.partition(),
                self.offset()
            ),
            received_at: self.appended_at(),
        };
        Rejected::new(source, self.value(), reject)
    }
}
