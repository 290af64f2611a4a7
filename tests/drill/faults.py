"""The faults. Each does its harm, lets it last, and undoes it."""

import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from time import sleep

from .postgres import run
from .process import Stuck, within
from .proxy import Direction
from .site import INGRESS, Site
from .stages import SENSORTHINGS

MOST_INSTANCES = 3


@dataclass(frozen=True)
class Blow:
    site: Site
    seconds: float
    random: Random


@dataclass(frozen=True)
class Kind:
    name: str
    strike: Callable[[Blow], None]
    # Two faults that work the same switch would undo each other, so they never overlap.
    holds: set[str]
    seconds: tuple[float, ...] = (1, 2, 3)


def kill(service: str, blow: Blow) -> None:
    instance = blow.random.choice(blow.site.instances[service])
    instance.expect_alive()
    instance.crash()
    sleep(blow.seconds)
    instance.start()


def freeze(service: str, blow: Blow) -> None:
    instance = blow.random.choice(blow.site.instances[service])
    instance.send(signal.SIGSTOP)
    sleep(blow.seconds)
    instance.send(signal.SIGCONT)


def scale_up(service: str, blow: Blow) -> None:
    if len(blow.site.instances[service]) == MOST_INSTANCES:
        scale_down(service, blow)
    blow.site.add(service)


def scale_down(service: str, blow: Blow) -> None:
    instances = blow.site.instances[service]
    if len(instances) == 1:
        blow.site.add(service)
        sleep(blow.seconds)
    oldest = instances.pop(0)
    oldest.expect_alive()
    oldest.terminate()
    oldest.await_exit()


def restart_mosquitto(blow: Blow) -> None:
    blow.site.mosquitto.terminate()
    blow.site.mosquitto.await_exit()
    sleep(blow.seconds)
    blow.site.mosquitto.start()
    blow.site.await_mosquitto()


def lose_leader(blow: Blow) -> None:
    kafka = blow.site.kafka
    topic = f"{blow.site.name}.{blow.random.choice(['raw', 'readings'])}"
    within(30, lambda: kafka.leader(topic) is not None)
    leader = kafka.leader(topic)
    if leader is None:
        raise Stuck(f"{topic} has no leader")
    kafka.brokers[leader].crash()
    # Brought back sooner, it might lead again and nobody would fail over.
    within(10, lambda: kafka.leader(topic) not in (leader, None))
    kafka.brokers[leader].start()
    kafka.await_ready()


def lose_kafka(blow: Blow) -> None:
    for broker in blow.site.kafka.brokers:
        broker.crash()
    sleep(blow.seconds)
    for broker in blow.site.kafka.brokers:
        broker.start()
    blow.site.kafka.await_ready()


def crash_postgres(blow: Blow) -> None:
    blow.site.postgres.server.crash()
    sleep(blow.seconds)
    blow.site.postgres.server.start()
    blow.site.postgres.await_ready()


def make_read_only(blow: Blow) -> None:
    postgres, name = blow.site.postgres, blow.site.name
    postgres.administer(
        f"ALTER DATABASE {name} SET default_transaction_read_only = on",
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'",
    )
    sleep(blow.seconds)
    postgres.administer(f"ALTER DATABASE {name} RESET default_transaction_read_only")


def restore_older_dump(blow: Blow) -> None:
    postgres, name = blow.site.postgres, blow.site.name
    dump = str(blow.site.directory / "dump")
    run("pg_dump", "--format=custom", "--compress=0", "-f", dump, postgres.url(name))
    [dumped_at] = blow.site.query("SELECT pg_current_wal_flush_lsn()")
    # Restored aside, because a sink that starts meanwhile must not meet an empty database.
    postgres.administer("CREATE DATABASE restored")
    run("pg_restore", "--exit-on-error", "--dbname", postgres.url("restored"), dump)
    sleep(blow.seconds)
    # No dump holds a slot, so this follows "After a restore" in docs/tables.md.
    slot = f"{name}_samples"
    passed = (
        f"SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= '{dumped_at}'"
    )
    if not within(120, partial(blow.site.query, passed)):
        raise Stuck("outbound did not publish what the dump holds")
    postgres.administer(
        f"ALTER DATABASE {name} ALLOW_CONNECTIONS false",
        f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'",
        f"DROP DATABASE {name} WITH (FORCE)",
    )
    postgres.query(
        "restored", f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"
    )
    postgres.administer(f"ALTER DATABASE restored RENAME TO {name}")


def cut(link: str, blow: Blow) -> None:
    for proxy in blow.site.links[link]:
        proxy.cut()
    sleep(blow.seconds)
    for proxy in blow.site.links[link]:
        proxy.mend()


def black_hole(link: str, blow: Blow) -> None:
    # Losing one direction alone lets work be done while its confirmation is lost.
    lost = blow.random.choice(
        [Direction.BOTH, Direction.TO_CLIENT, Direction.TO_SERVER]
    )
    for proxy in blow.site.links[link]:
        proxy.swallow(lost)
    sleep(blow.seconds)
    for proxy in blow.site.links[link]:
        proxy.mend()


def kill_mid_write(service: str, link: str, blow: Blow) -> None:
    """Only this shows an early acknowledgement: otherwise the write lands before the kill does."""
    # The burst that is crossing must land, or ingress would be spooling by the next.
    sleep(0.15)
    for proxy in blow.site.links[link]:
        proxy.swallow(Direction.TO_SERVER)
    blow.site.publisher.await_burst()
    sleep(blow.random.uniform(0.03, 0.06))
    kill(service, blow)
    for proxy in blow.site.links[link]:
        proxy.mend()


def fill_spool(blow: Blow) -> None:
    [ingress] = blow.site.instances[INGRESS]

    def restart(**settings: str) -> None:
        ingress.expect_alive()
        ingress.crash()
        ingress.start(**settings)

    restart(CULVERT_SPOOL__MAX_SIZE="64KiB")
    within(3, ingress.is_ready)
    cut("Kafka", blow)
    within(3, ingress.is_ready)
    restart()


def kinds(brokers: int, services: Sequence[str]) -> list[Kind]:
    found = [
        Kind("restart Mosquitto", restart_mosquitto, {"Mosquitto"}),
        Kind("kill all of Kafka", lose_kafka, {"Kafka"}),
        Kind("crash PostgreSQL", crash_postgres, {"PostgreSQL"}),
        Kind("make PostgreSQL read-only", make_read_only, {"PostgreSQL"}),
        Kind("restore an older dump", restore_older_dump, {"PostgreSQL"}),
        Kind("take the registry down", partial(cut, "registry"), {"registry"}, (3, 5)),
        Kind(
            "fill the spool",
            fill_spool,
            {INGRESS, "Mosquitto", "MQTT link", "Kafka", "Kafka link"},
            (7,),
        ),
    ]
    for service, link in ((INGRESS, "Kafka"), ("postgis-sink", "PostgreSQL")):
        strike = partial(kill_mid_write, service, link)
        holds = {service, "Mosquitto", "MQTT link", link, f"{link} link"}
        found.append(Kind(f"SIGKILL {service} mid-write", strike, holds, (0,)))
    if brokers > 1:
        found.append(Kind("kill a Kafka leader", lose_leader, {"Kafka"}, (6,)))
    for it in services:
        found.append(Kind(f"SIGKILL {it}", partial(kill, it), {it}, (0, 1)))
        # Twelve seconds outlast a consumer's session, so it wakes without its partitions.
        found.append(Kind(f"SIGSTOP {it}", partial(freeze, it), {it}, (1, 2, 3, 12)))
    for it in (service for service in services if service != INGRESS):
        found.append(Kind(f"scale up {it}", partial(scale_up, it), {it}))
        found.append(Kind(f"scale down {it}", partial(scale_down, it), {it}))
    web = ["SensorThings"] if SENSORTHINGS in services else []
    for it in ("MQTT", "Kafka", "PostgreSQL", *web):
        found.append(Kind(f"cut {it}", partial(cut, it), {f"{it} link"}))
        found.append(Kind(f"black-hole {it}", partial(black_hole, it), {f"{it} link"}))
    return found
