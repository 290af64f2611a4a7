"""What the chart does on an upgrade, with this test acting as Kubernetes' controllers."""

import os
import re
import signal

import pytest

from ..acceptance.site import Site, eventually
from ..drill.process import ROOT, free_port
from .containers import Node
from .installation import CORE, STORED, Installation, Load, login_in_role, reading

VALUES = {
    "mqtt": {"url": "mqtt://mosquitto:1883"},
    "kafka": {"brokers": "kafka:9092"},
    "database": {"existingSecret": "writer"},
    "migrate": {"database": {"existingSecret": "owner"}},
}
BY_DISTRICT = """
[[routes]]
filter = "city/manholes/north/{asset_id}/telemetry"
[[routes]]
filter = "city/manholes/south/{asset_id}/telemetry"
replica = 1
"""
SHARED = """
[[routes]]
filter = "$share/culvert/city/manholes/{district}/{asset_id}/telemetry"
"""
VERSION = "SELECT max(version) FROM culvert.migrations"


@pytest.fixture
def installation(site: Site) -> Installation:
    """Only the migration Job has a role that may change the schema."""
    addresses = {
        "mosquitto:1883": f"127.0.0.1:{site.mqtt_port}",
        "kafka:9092": os.environ["STACK_KAFKA_BROKERS"],
    }
    secrets = {"owner": {"uri": site.database_url}}
    installation = Installation(Node(site, addresses), secrets, VALUES)
    installation.start("migrate").succeeds()
    secrets["writer"] = {"uri": login_in_role(site, "culvert_writer")}
    return installation


def undo_last_migration(site: Site) -> int:
    """There is one binary, so a migration is made new by taking it back."""
    files = sorted((ROOT / "shared/store/migrations").glob("*.sql"))
    pattern = r"^CREATE (FUNCTION|VIEW|SCHEMA|TABLE) ([\w.]+)"
    created = re.findall(pattern, files[-1].read_text(), re.MULTILINE)
    drops = [f"DROP {kind} IF EXISTS {name} CASCADE" for kind, name in created]
    forget = f"DELETE FROM culvert.migrations WHERE version = {len(files)}"
    site.sql("; ".join([*drops, forget]))
    return len(files)


def test_a_rolling_restart_with_a_new_migration_loses_nothing(
    site: Site, installation: Installation
) -> None:
    old = installation.run(*CORE)
    newest = undo_last_migration(site)
    load = Load(site)
    load.flows()

    installation.upgrade({"config": "[alerts.thresholds]\nwater_high_mm = 900"})
    new = {name: installation.start(name) for name in CORE if name != "mqtt-ingress"}
    new["postgis-sink"].waits_for("culvert migrate")
    load.flows()
    assert site.sql(VERSION) == [(newest - 1,)]
    assert "(1 applied)" in installation.start("migrate").succeeds()
    for name, pod in new.items():
        pod.ready()
        old[name].stop()
    old["mqtt-ingress"].stop()
    load.send_more()
    installation.start("mqtt-ingress").ready()

    load.is_all_stored()
    assert site.sql(VERSION) == [(newest,)]
    installation.execute("postgis-sink", "audit")


@pytest.mark.parametrize("routes", [BY_DISTRICT, SHARED], ids=["replica", "share"])
def test_scaling_ingress_down_strands_nothing(
    site: Site, installation: Installation, routes: str
) -> None:
    def scale(**ingress: object) -> None:
        installation.upgrade({"config": routes, "services": {"mqtt-ingress": ingress}})

    scale(replicas=2)
    first = installation.run(*CORE)["mqtt-ingress"]
    second = installation.start("mqtt-ingress", 1).ready()
    load = Load(site)
    load.flows()
    assert first.metric("culvert_records_received_total") > 0
    assert second.metric("culvert_records_received_total") > 0

    # The second is cut off from Kafka before it goes, so it leaves a spool behind.
    second.stop()
    cut_off = installation.node.addresses | {"kafka:9092": f"127.0.0.1:{free_port()}"}
    container = installation.release.container("mqtt-ingress", {}, 1)
    second = Node(site, cut_off).start(container)
    eventually(lambda: second.metric("culvert_spool_messages") >= 200, "a spool")

    # On one node, the Job can have the volume before the pod has let go of it.
    scale(replicas=1, retired=[1])
    drain = installation.start("drain")
    drain.waits_for("spool")
    drain.send(signal.SIGSTOP)
    second.stop()
    load.send_more()
    drain.send(signal.SIGCONT)
    eventually(lambda: drain.metric("culvert_records_received_total"), "the backlog")
    first.stop()
    load.send_more()
    installation.start("mqtt-ingress").ready()
    drain.succeeds()
    load.is_all_stored()


def test_the_replay_job_refills_the_database_after_a_sink_outage(
    site: Site, installation: Installation
) -> None:
    sink = installation.run(*CORE)["postgis-sink"]
    site.publish(map(reading, range(1000)))
    site.expect(STORED, (1000,))
    sink.stop()
    site.sql("DELETE FROM culvert.observations")
    site.publish(map(reading, range(1000, 1500)))
    installation.run("postgis-sink")
    site.expect(STORED, (500,))

    installation.upgrade({"replay": {"enabled": True, "since": "2d"}})
    installation.start("replay").succeeds()
    site.expect(STORED, (1500,))
    installation.execute("replay", "audit")
