"""compose.yaml as `docker-compose config` resolves it, run as local processes.

Mosquitto, Kafka and PostgreSQL start with the shipped settings and generated passwords.
The registry is the stack's.
"""

import json
import os
import re
import shutil
import subprocess
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psycopg
import pytest
from paho.mqtt import publish
from paho.mqtt.client import Client

from ..acceptance.site import CULVERT, Site, eventually, query
from ..drill.process import ROOT, Process, free_port, listening, within
from .containers import Container, Node, Running

SERVICES = [
    "mqtt-ingress",
    "normaliser",
    "alerts",
    "postgis-sink",
    "notifier",
    "console",
]


def run(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    return subprocess.run(
        words, capture_output=True, text=True, timeout=120, check=False, **options
    )


def copy_project(directory: Path) -> Path:
    without_passwords = shutil.ignore_patterns(".env")
    shutil.copytree(ROOT / "helm/files", directory / "helm/files")
    shutil.copytree(ROOT / "compose", directory / "compose", ignore=without_passwords)
    return directory / "compose"


def resolve(project: Path, *options: str) -> Any:
    done = run("docker-compose", *options, "config", "--format=json", cwd=project)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))


class Rehearsal:
    def __init__(self, cleanup: ExitStack) -> None:
        self.site = site = Site(cleanup)
        self.project = copy_project(site.directory)
        assert run(self.project / "make-passwords").returncode == 0
        self.model = resolve(self.project, "--profile=*")
        lines = (self.project / ".env").read_text().splitlines()
        passwords = dict(line.split("=") for line in lines)
        secrets = self.model["secrets"].items()
        self.secrets = {name: passwords[it["environment"]] for name, it in secrets}
        self.mqtt_port, self.database_port = free_port(), free_port()
        self.kafka_port = free_port()
        self.addresses = {
            "mosquitto:1883": f"127.0.0.1:{self.mqtt_port}",
            "postgis:5432": f"127.0.0.1:{self.database_port}",
            "kafka:19092": f"127.0.0.1:{self.kafka_port}",
            "http://registry:8080/apis/ccompat/v6": os.environ["STACK_REGISTRY_URL"],
            "frost:8080": f"127.0.0.1:{free_port()}",
        }
        self.start_mosquitto()
        self.start_kafka()
        self.start_postgis()
        self.start("migrate").succeeds()
        self.running = {name: self.start(name) for name in SERVICES}
        for service in self.running.values():
            service.ready()

    def files(self, name: str) -> dict[str, str]:
        """What Compose puts in the container."""
        service, files = self.model["services"][name], {}
        for secret in service.get("secrets", []):
            files[f"/run/secrets/{secret['source']}"] = self.secrets[secret["source"]]
        for config in service.get("configs", []):
            source = self.model["configs"][config["source"]]["file"]
            files[config["target"]] = Path(source).read_text()
        for mount in service.get("volumes", []):
            source = Path(mount["source"])
            for file in [source, *source.rglob("*")] if mount["type"] == "bind" else []:
                if file.is_file():
                    target = mount["target"] / file.relative_to(source)
                    files[str(target)] = file.read_text()
        return files

    def environment(self, name: str) -> dict[str, str]:
        return dict(self.model["services"][name].get("environment", {}))

    def start(self, name: str, *arguments: str) -> Running:
        service = self.model["services"][name]
        volumes = {it["target"]: it["source"] for it in service.get("volumes", [])}
        container = Container(
            name,
            [*arguments] or service["command"],
            self.environment(name),
            self.files(name),
            volumes,
        )
        return Node(self.site, self.addresses).start(container)

    def here(self, name: str, text: str) -> str:
        """With the container's paths under a directory of its own, and local servers."""
        for address, local in self.addresses.items():
            text = text.replace(address, local)
        paths = r"(?<![\w.])/(etc|run|tmp|mosquitto|docker-entrypoint-initdb\.d)/"
        text = re.sub(paths, lambda it: f"{self.site.directory / name}{it[0]}", text)
        return text.replace("1883 0.0.0.0", f"{self.mqtt_port} 127.0.0.1")

    def unpack(self, name: str) -> None:
        (self.site.directory / name / "tmp").mkdir(parents=True)
        for path, text in self.files(name).items():
            file = Path(self.here(name, path))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self.here(name, text))

    def launch(self, name: str, command: list[str], **unchanged: str) -> Process:
        environment = self.environment(name).items()
        process = Process(
            self.site.directory / f"{name}.log",
            [self.here(name, word) for word in command],
            {key: self.here(name, value) for key, value in environment} | unchanged,
        )
        self.site.cleanup.callback(process.close)
        return process

    def start_mosquitto(self) -> None:
        self.unpack("mosquitto")
        root = self.site.directory / "mosquitto"
        (root / "mosquitto/data").mkdir(parents=True)
        # Started by root, it would become a user who cannot read its files.
        with (root / "etc/mosquitto/compose.conf").open("a") as config:
            config.write("user root\n")
        command = self.model["services"]["mosquitto"]["entrypoint"]
        self.launch("mosquitto", command).await_ready(
            partial(listening, self.mqtt_port)
        )

    def start_kafka(self) -> None:
        ports = {"19092": self.kafka_port, "9092": free_port(), "9093": free_port()}
        properties = []
        for name, value in self.environment("kafka").items():
            value = re.sub(
                r"[\w.]*:(\d+)", lambda it: f"127.0.0.1:{ports[it[1]]}", value
            )
            key = name.removeprefix("KAFKA_").lower().replace("_", ".")
            properties += [] if key == "log.dirs" else [f"{key}={value}"]
        self.site.serve("kafka", self.kafka_port, ports["9093"], *properties)

    def start_postgis(self) -> None:
        self.unpack("postgis")
        hba = self.site.directory / "pg_hba.conf"
        hba.write_text("host all culvert all trust\nhost all all all scram-sha-256\n")
        server = self.site.serve("postgres", self.database_port, f"--hba_file={hba}")
        superuser = f"postgresql://culvert@{self.addresses['postgis:5432']}/postgres"
        server.await_ready(lambda: run("pg_isready", "-d", superuser).returncode == 0)
        script = self.here("postgis", "/docker-entrypoint-initdb.d/logins.sql")
        done = run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", script, superuser)
        assert done.returncode == 0, done.stderr

    def start_simulator(self) -> None:
        self.unpack("simulator")
        service = self.model["services"]["simulator"]
        program = self.site.directory / "simulator/culvert"
        program.symlink_to(Path(CULVERT).resolve())
        path = f"{program.parent}:{os.environ['PATH']}"
        command = service["entrypoint"] + service["command"]
        process = self.launch("simulator", command, PATH=path)
        process.await_ready(lambda: "is lifted" in process.log.read_text())

    def url(self, user: str, database: str = "city") -> str:
        login = f"{user}:{self.secrets[f'db_{user}_password']}"
        return f"postgresql://{login}@{self.addresses['postgis:5432']}/{database}"

    def read(self, sql: str) -> list[tuple[Any, ...]]:
        return query(self.url("grafana"), sql)

    def passes_health_check(self, name: str, port: int) -> bool:
        kind, *command = self.model["services"][name]["healthcheck"]["test"]
        shell = ["sh", "-c"] if kind == "CMD-SHELL" else []
        words = [re.sub(r"\b(9464|1883|5432|19092)\b", str(port), it) for it in command]
        return run(*shell, *(self.here(name, it) for it in words)).returncode == 0


@pytest.fixture(scope="module")
def rehearsal() -> Iterator[Rehearsal]:
    with ExitStack() as cleanup:
        yield Rehearsal(cleanup)


def test_passwords_must_be_made_and_are_then_kept(tmp_path: Path) -> None:
    project = copy_project(tmp_path)
    assert "./make-passwords" in run("docker-compose", "config", cwd=project).stderr

    (project / ".env").write_text("CONSOLE_PASSWORD=chosen")
    run(project / "make-passwords")
    made = (project / ".env").read_text()
    run(project / "make-passwords")
    assert (project / ".env").read_text() == made
    assert made.startswith("CONSOLE_PASSWORD=chosen\n")
    assert len(set(re.findall("=([0-9a-f]{32})\n", made))) == made.count("\n") - 1
    assert (project / ".env").stat().st_mode & 0o077 == 0

    def services(*options: str) -> set[str]:
        return set(resolve(project, *options)["services"])

    usual = services()
    assert services("--profile=simulator") - usual == {"simulator"}
    assert services("--profile=sensorthings") - usual == {"frost", "sensorthings-sink"}


def test_tags_are_pinned_ports_are_private_and_servers_are_probed(
    rehearsal: Rehearsal,
) -> None:
    for name, service in rehearsal.model["services"].items():
        assert re.search(r"^culvert:local$|:v?\d+[.-]\d+\.\d+", service["image"]), name
        assert all(it["host_ip"] == "127.0.0.1" for it in service.get("ports", []))
        assert "healthcheck" in service or name in ("migrate", "simulator")
        for mount in service.get("volumes", []):
            assert mount["type"] == "volume" or Path(mount["source"]).exists()
        for value in service.get("environment", {}).values():
            assert not value.startswith("/run/") or value in rehearsal.files(name)


def test_a_lifted_cover_reaches_postgis_the_console_and_the_channel(
    rehearsal: Rehearsal,
) -> None:
    login = {
        "username": "devices",
        "password": rehearsal.secrets["mqtt_devices_password"],
    }
    crew, told = Client(), []
    crew.username_pw_set(**login)
    crew.on_message = lambda _, __, message: told.append(message.topic)
    crew.connect("127.0.0.1", rehearsal.mqtt_port)
    crew.subscribe("city/alarms/#")
    payloads = ['{"cover_open":false,"water_mm":245}'] + ['{"cover_open":true}'] * 3
    messages = [("city/manholes/north/MH-1/telemetry", it, 1, False) for it in payloads]
    publish.multiple(messages, "127.0.0.1", rehearsal.mqtt_port, auth=login)

    stored = "SELECT device_id, value FROM culvert.readings WHERE metric = 'water_mm'"
    eventually(lambda: rehearsal.read(stored) == [("MH-1", 245)], "the reading")
    eventually(lambda: crew.loop(0.1) == 0 and told, "the notice")
    crew.disconnect()
    assert told[0] == "city/alarms/cover_tripped/MH-1"

    url = f"http://127.0.0.1:{rehearsal.running['console'].console_port}/api/assets"
    with pytest.raises(HTTPError, match="401"):
        urlopen(url)
    token = b64encode(f"duty:{rehearsal.secrets['console_password']}".encode()).decode()
    with urlopen(Request(url, headers={"Authorization": f"Basic {token}"})) as answer:
        assert json.load(answer)["type"] == "FeatureCollection"
    assert "postgis-sink" in rehearsal.start("console", "status").succeeds()


def test_health_checks_tell_ready_from_waiting(rehearsal: Rehearsal) -> None:
    ports = {name: service.port for name, service in rehearsal.running.items()}
    ports["kafka"] = rehearsal.kafka_port
    ports |= {"mosquitto": rehearsal.mqtt_port, "postgis": rehearsal.database_port}
    for name, port in ports.items():
        assert within(60, partial(rehearsal.passes_health_check, name, port)), name
        assert not rehearsal.passes_health_check(name, free_port()), name

    # No FROST-Server runs here.
    waiting = rehearsal.start("sensorthings-sink")
    waiting.waits_for("SensorThings")
    assert not rehearsal.passes_health_check("sensorthings-sink", waiting.port)
    waiting.stop()


def test_each_login_has_only_its_own_rights(rehearsal: Rehearsal) -> None:
    anonymous = ["-h", "127.0.0.1", "-p", rehearsal.mqtt_port, "-t", "a", "-n"]
    assert "not authorised" in run("mosquitto_pub", *anonymous).stderr
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        rehearsal.read("DELETE FROM culvert.observations")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        query(rehearsal.url("services"), "DROP TABLE culvert.rejects")
    query(rehearsal.url("registry", "registry"), "CREATE TABLE own (id int)")
    query(rehearsal.url("frost", "sensorthings"), "CREATE TABLE own (place geometry)")
