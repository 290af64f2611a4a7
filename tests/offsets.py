"""Where a Kafka topic ends."""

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
