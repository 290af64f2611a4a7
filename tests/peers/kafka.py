"""The benchmark's own dealings with Kafka, none of them while the clock runs."""

import os
from typing import Any

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..offsets import PATIENCE

BROKERS = os.environ["STACK_KAFKA_BROKERS"]
CLIENT: dict[str, Any] = {"bootstrap.servers": BROKERS, "log_level": 3}
# Both sides' default.
PARTITIONS = 6


def create_topic(topic: str) -> None:
    admin = AdminClient(CLIENT)
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()


def delete_topics(prefix: str) -> None:
    admin = AdminClient(CLIENT)
    topics = admin.list_topics(timeout=PATIENCE).topics
    if own := [topic for topic in topics if topic.startswith(prefix)]:
        for deletion in admin.delete_topics(own).values():
            deletion.result()
