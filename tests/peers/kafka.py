"""The benchmark's own dealings with Kafka, none of them while the clock runs."""

import os
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..drill.process import Stuck, within
from ..offsets import end_offsets

BROKERS = os.environ["STACK_KAFKA_BROKERS"]
CLIENT: dict[str, Any] = {"bootstrap.servers": BROKERS, "log_level": 3}
# Both sides' default.
PARTITIONS = 6
PATIENCE = 120


def create_topic(topic: str) -> None:
    admin = AdminClient(CLIENT)
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()


def delete_topics(prefix: str) -> None:
    admin = AdminClient(CLIENT)
    topics = admin.list_topics(timeout=PATIENCE).topics
    if own := [topic for topic in topics if topic.startswith(prefix)]:
        for deletion in admin.delete_topics(own).values():
            deletion.result()


def await_committed(group: str, topic: str, brokers: str = BROKERS) -> None:
    """Waits until the group has dealt with all that the topic holds now."""
    settings = CLIENT | {"bootstrap.servers": brokers, "group.id": group}
    with closing(Consumer(settings)) as asker:
        partitions = end_offsets(asker, topic)
        ends = [it.offset for it in partitions]

        def is_done() -> bool:
            committed = asker.committed(partitions, PATIENCE)
            return all(max(it.offset, 0) >= ends[it.partition] for it in committed)

        if not within(PATIENCE, is_done):
            raise Stuck(f"{group} did not finish {topic}")
