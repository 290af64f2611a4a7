use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use compact_str::format_compact;
use culvert_model::raw::{RECEIPT_HEADER, Receipt, TOPIC_HEADER};
use culvert_model::{Body, Event, Reject, RejectCode, Rejected, Source, Time};
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

/// A record as it was read from Kafka.
pub struct Record<'a> {
    /// Which of the stage's inputs it came from.
    pub input: usize,
    message: BorrowedMessage<'a>,
    received_at: Cell<Option<Time>>,
}

impl<'a> Record<'a> {
    pub(crate) fn new(input: usize, message: BorrowedMessage<'a>) -> Record<'a> {
        Record { input, message, received_at: Cell::new(None) }
    }

    pub fn key(&self) -> &[u8] {
        self.message.key().unwrap_or_default()
    }

    pub fn value(&self) -> &[u8] {
        self.message.payload().unwrap_or_default()
    }

    pub fn partition(&self) -> i32 {
        self.message.partition()
    }

    pub fn offset(&self) -> i64 {
        self.message.offset()
    }

    pub fn appended_at(&self) -> Time {
        Time(self.message.timestamp().to_millis().unwrap_or_default().saturating_mul(1000))
    }

    /// The MQTT topic and the receipt that ingress wrote beside the bytes.
    pub fn raw_headers(&self) -> Result<(&[u8], Receipt<'_>), Reject> {
        // rdkafka panics on a header whose name is not UTF-8, and others may write to the topic.
        let headers = catch_unwind(AssertUnwindSafe(|| {
            let (mut topic, mut receipt) = (None, None);
            for header in self.message.headers()?.iter() {
                match header.key {
                    TOPIC_HEADER => topic = Some(header.value.unwrap_or_default()),
                    RECEIPT_HEADER => receipt = header.value,
                    _ => {}
                }
            }
            topic.zip(receipt)
        }));
        let Ok(Some((topic, receipt))) = headers else {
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
                self.message.topic(),
                self.partition(),
                self.offset()
            ),
            received_at: self.appended_at(),
        };
        Rejected::new(source, self.value(), reject)
    }
}
