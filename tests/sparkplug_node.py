"""A Sparkplug B edge node, encoded and published by pysparkplug.

It is born at once, and again when it is asked. Each input line is a level for its device to
report, by alias alone.
"""

import itertools
import sys
import time

import pysparkplug as sp

GROUP, NODE, DEVICE = "Sewers", "pump-7", "wet-well"


def now() -> int:
    # Readings are told apart by the millisecond.
    time.sleep(0.002)
    return sp.get_current_timestamp()


def topic(kind: sp.MessageType, device: str | None = None) -> sp.Topic:
    return sp.Topic(
        group_id=GROUP, message_type=kind, edge_node_id=NODE, device_id=device
    )


def level(millimetres: int, name: str | None = None) -> tuple[sp.Metric]:
    return (sp.Metric(now(), name, sp.DataType.INT16, value=millimetres, alias=7),)


def main(port: str) -> None:
    client = sp.Client()
    sequence = itertools.count()
    bd_seq = sp.Metric(now(), "bdSeq", sp.DataType.INT64, value=1)

    def message(
        to: sp.Topic, payload: sp.NBirth | sp.DBirth | sp.DData | sp.NDeath
    ) -> sp.Message:
        return sp.Message(to, payload, sp.QoS.AT_LEAST_ONCE, retain=False)

    def publish_births() -> None:
        node = sp.NBirth(now(), next(sequence), (bd_seq,))
        client.publish(message(topic(sp.MessageType.NBIRTH), node), include_dtypes=True)
        device = sp.DBirth(now(), next(sequence), level(-1, "water_mm"))
        to = topic(sp.MessageType.DBIRTH, DEVICE)
        client.publish(message(to, device), include_dtypes=True)

    def on_command(_: sp.Client, command: sp.Message) -> None:
        if isinstance(command.payload, sp.NCmd) and any(
            metric.name == "Node Control/Rebirth" and metric.value is True
            for metric in command.payload.metrics
        ):
            publish_births()

    client.set_will(message(topic(sp.MessageType.NDEATH), sp.NDeath(now(), bd_seq)))
    client.subscribe(topic(sp.MessageType.NCMD), sp.QoS.AT_LEAST_ONCE, on_command)
    client.connect("127.0.0.1", port=int(port), callback=lambda _: publish_births())
    for line in sys.stdin:
        data = sp.DData(now(), next(sequence), level(int(line)))
        client.publish(message(topic(sp.MessageType.DDATA, DEVICE), data))


if __name__ == "__main__":
    main(*sys.argv[1:])
