//! A topic's id, which tells it from an earlier topic of the same name.

use std::ffi::CString;
use std::ptr;

use rdkafka::ClientContext;
use rdkafka::bindings as ffi;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use uuid::Uuid;

use super::Owned;
use crate::kafka::TIMEOUT;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Identity {
    pub(crate) id: Uuid,
    pub(crate) partitions: i32,
}

pub(crate) fn identity<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
) -> Result<Identity, RDKafkaErrorCode> {
    let name = CString::new(topic).map_err(|_| RDKafkaErrorCode::InvalidTopic)?;
    let (client, timeout_ms) = (client.native_ptr(), TIMEOUT.as_millis() as i32);
    // SAFETY: the client outlives this call, and librdkafka copies the name and options. The
    // description is read only while its event lives, and only after each error is checked.
    unsafe {
        let queue = Owned(ffi::rd_kafka_queue_new(client), ffi::rd_kafka_queue_destroy);
        let names = ffi::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let names = Owned(names, ffi::rd_kafka_TopicCollection_destroy);
        let any_operation = ffi::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
        let options = ffi::rd_kafka_AdminOptions_new(client, any_operation);
        let options = Owned(options, ffi::rd_kafka_AdminOptions_destroy);
        ffi::rd_kafka_AdminOptions_set_request_timeout(options.0, timeout_ms, ptr::null_mut(), 0);
        ffi::rd_kafka_DescribeTopics(client, names.0, options.0, queue.0);

        let event =
            Owned(ffi::rd_kafka_queue_poll(queue.0, 2 * timeout_ms), ffi::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(RDKafkaErrorCode::OperationTimedOut);
        }
        match ffi::rd_kafka_event_error(event.0).into() {
            RDKafkaErrorCode::NoError => {}
            error => return Err(error),
        }
        let (result, mut count) = (ffi::rd_kafka_event_DescribeTopics_result(event.0), 0);
        let topics = ffi::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count != 1 {
            return Err(RDKafkaErrorCode::BadMessage);
        }
        let error = ffi::rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() {
            return Err(ffi::rd_kafka_error_code(error).into());
        }
        ffi::rd_kafka_TopicDescription_partitions(*topics, &mut count);
        let id = ffi::rd_kafka_TopicDescription_topic_id(*topics);
        let high = ffi::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
        let low = ffi::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
        Ok(Identity { id: Uuid::from_u64_pair(high, low), partitions: count as i32 })
    }
}
