"""Where a Kafka topic ends, and whether a group has come that far."""

from contextlib import closing

from confluent_kafka import Consumer, KafkaException, TopicPartition

from .drill.process import Stuck, within

PATIENCE = 120


def end_offsets(consumer: Consumer, topic: str) -> list[TopicPartition]:
    """Waits for each leader, as Kafka lists a new partition before it serves it."""
    numbers = consumer.list_topics(topic, PATIENCE).topics[topic].partitions
    ends = [TopicPartition(topic, number) for number in sorted(numbers)]
    refusals: list[KafkaException] = []

    def all_answer() -> bool:
        try:
            for end in ends:
                end.offset = consumer.get_watermark_offsets(end, PATIENCE)[1]
        except KafkaException as refusal:
            refusals.append(refusal)
            return False
        return True

    if not within(PATIENCE, all_answer):
        raise Stuck(f"{topic} gave no offsets: {refusals[-1]}")
    return ends


def await_committed(brokers: str, group: str, topic: str) -> None:
    """Waits until the group has dealt with all that the topic holds now."""
    asker = Consumer({"bootstrap.servers": brokers, "group.id": group, "log_level": 3})
    with closing(asker):
        partitions = end_offsets(asker, topic)
        ends = [it.offset for it in partitions]

        def is_done() -> bool:
            committed = asker.committed(partitions, PATIENCE)
            return all(max(it.offset, 0) >= ends[it.partition] for it in committed)

        if not within(PATIENCE, is_done):
            raise Stuck(f"{group} did not finish {topic}")
