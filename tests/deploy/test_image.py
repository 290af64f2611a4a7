"""The binary in a Debian tree that holds what the Dockerfile's last stage does. It needs root."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from ..acceptance.site import CULVERT, Service, Site
from ..acceptance.test_security import PASSWORD, USER
from ..acceptance.test_security_kafka import Kafka
from ..acceptance.test_security_mqtt import Broker
from ..drill.process import free_port
from .containers import IMAGE_ENVIRONMENT, LAST_STAGE
from .installation import STORED, reading


def in_last_stage(pattern: str) -> str:
    (found,) = re.findall(pattern, LAST_STAGE.replace("\\\n", ""), re.MULTILINE)
    return found


@pytest.fixture(scope="module")
def tree() -> Iterator[Path]:
    assert os.geteuid() == 0, "making and entering a Debian tree needs root"
    suite = in_last_stage(r"^debian:(\w+)-slim$")
    packages = in_last_stage(r"--no-install-recommends ([^&]*)").split()
    with tempfile.TemporaryDirectory() as directory:
        # `essential` is less than the slim image holds.
        options = ["--quiet", "--variant=essential", f"--include={','.join(packages)}"]
        subprocess.run(["mmdebstrap", *options, suite, directory], check=True)
        os.chmod(directory, 0o755)
        making_spool = in_last_stage(r"^RUN (install .*)$").split()
        subprocess.run(["chroot", directory, *making_spool], check=True)
        binary = directory + in_last_stage(r"^COPY --from=build \S+ (\S+)$")
        subprocess.run(["install", "--strip", CULVERT, binary], check=True)
        yield Path(directory)


def as_container(tree: Path, settings: dict[str, str], *arguments: str) -> list[str]:
    variables = {"PATH": "/usr/local/bin:/usr/bin"} | IMAGE_ENVIRONMENT | settings
    return [
        "chroot",
        f"--userspec={in_last_stage(r'^USER (.*)$')}",
        str(tree),
        "env",
        "--ignore-environment",
        *(f"{name}={value}" for name, value in variables.items()),
        *json.loads(in_last_stage(r"^ENTRYPOINT (.*)$")),
        *(arguments or json.loads(in_last_stage(r"^CMD (.*)$"))),
    ]


def test_it_carries_and_reprojects_readings_without_root(
    tree: Path, site: Site
) -> None:
    settings = site.settings | {"CULVERT_GIS__SRID": "25832"}
    del settings["CULVERT_CONFIG"], settings["CULVERT_SPOOL__DIR"]
    settings["CULVERT_HTTP__LISTEN"] = f"127.0.0.1:{(port := free_port())}"
    process = Service(site.directory / "all.log", as_container(tree, settings), {})
    site.cleanup.callback(process.close)
    process.port = port
    process.ready()

    topic, payload = reading(0)
    position = {"lon": 9.0, "lat": 55.0}
    site.publish([(topic, json.dumps(json.loads(payload) | position))])
    site.expect(STORED, (1,))
    by_postgis = "ST_Transform(ST_Point(9, 55, 4326), 25832)"
    is_there = (
        f"SELECT ST_Distance(geom, {by_postgis}) < 0.01 FROM culvert.observations"
    )
    assert site.sql(is_there) == [(True,)]
    spool = tree / IMAGE_ENVIRONMENT["CULVERT_SPOOL__DIR"].lstrip("/")
    assert {file.stat().st_uid for file in spool.iterdir()} == {65532}


def test_it_trusts_the_systems_roots_and_no_others(tree: Path, site: Site) -> None:
    broker, kafka = Broker(site), Kafka(Site(site.cleanup))
    settings = {
        "CULVERT_MQTT__URL": f"mqtts://127.0.0.1:{broker.ports['mqtts']}",
        "CULVERT_MQTT__USERNAME": USER,
        "CULVERT_MQTT__PASSWORD": PASSWORD,
        "CULVERT_KAFKA__BROKERS": f"127.0.0.1:{kafka.ports['TLS']}",
        "CULVERT_KAFKA__TLS": "true",
    }

    def check() -> subprocess.CompletedProcess[str]:
        command = as_container(tree, settings, "check")
        return subprocess.run(command, capture_output=True, text=True, check=False)

    refused = check().stdout
    for server in "the MQTT broker", "Kafka":
        assert re.search(f"{server} at .*certificate verify failed", refused), refused
    roots = tree / "usr/local/share/ca-certificates"
    shutil.copy(broker.authority.file, roots / "broker.crt")
    shutil.copy(kafka.authority.file, roots / "kafka.crt")
    subprocess.run(["chroot", tree, "update-ca-certificates"], check=True)
    accepted = check()
    assert accepted.returncode == 0, accepted.stdout
