"""Prints a topic's first record as JSON, read by Confluent's own Avro deserializer."""

import json
import sys

from confluent_kafka import Consumer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def main(brokers: str, registry_url: str, topic: str) -> None:
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry_url}))
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": f"{topic}.python",
            "auto.offset.reset": "earliest",
        }
    )
    consumer.subscribe([topic])
    message = consumer.poll(120)
    if message is None or message.error():
        sys.exit(f"no record in {topic}")
    context = SerializationContext(topic, MessageField.VALUE)
    print(json.dumps(deserialize(message.value(), context), default=str))
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
