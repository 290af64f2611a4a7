"""The containers of each values file, run as local processes."""

import base64
import json
import os
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.request import Request, urlopen

from confluent_kafka.admin import AclBinding, AdminClient, ConfigResource

from ..acceptance.site import Site, eventually, query
from ..acceptance.test_security import PASSWORD, USER
from ..acceptance.test_security_database import Postgres
from ..acceptance.test_security_kafka import Kafka
from ..acceptance.test_security_mqtt import Broker
from ..drill.frost import FakeFrost
from ..drill.process import free_port
from ..drill.subscriber import Subscriber
from .chart import EVERYTHING, EXISTING, TRIAL, Manifest, Release, render
from .containers import Node, Running
from .installation import CORE, STORED, Installation, login_in_role, reading


def console_says(console: Running, path: str, password: str) -> dict:
    login = base64.b64encode(f"operator:{password}".encode()).decode()
    url = f"http://127.0.0.1:{console.console_port}{path}"
    with urlopen(Request(url, None, {"Authorization": f"Basic {login}"})) as answer:
        return json.load(answer)


def grant_as_strimzi_would(kafka: Kafka, user: Manifest) -> None:
    def constant(name: str) -> str:
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).upper()

    holder = (f"User:{user['metadata']['name']}", "*")
    grants = []
    for rule in user["spec"]["authorization"]["acls"]:
        on = rule["resource"]
        pattern = {"prefix": "PREFIXED", "literal": "LITERAL"}[on["patternType"]]
        resource = (constant(on["type"]), on["name"], pattern)
        for operation in rule["operations"]:
            grants.append(AclBinding(*resource, *holder, constant(operation), "ALLOW"))
    admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{kafka.ports['PLAINTEXT']}"})
    for granted in admin.create_acls(grants).values():
        granted.result(120)


def test_existing_servers_with_tls_and_passwords(site: Site) -> None:
    broker = Broker(site)
    kafka, postgres = Kafka(Site(site.cleanup)), Postgres(Site(site.cleanup))
    addresses = {
        "mqtt.example.org": f"127.0.0.1:{broker.ports['mqtts']}",
        "events-kafka-bootstrap:9093": f"127.0.0.1:{kafka.ports['LOGIN']}",
        "app@city-rw/app": f"{USER}@127.0.0.1:{postgres.port}/city",
    }
    secrets = {
        "culvert-mqtt": {"username": USER, "password": PASSWORD},
        "mqtt-ca": {"ca.crt": Path(broker.authority.file).read_text()},
        "culvert": {"password": PASSWORD},
        "events-cluster-ca-cert": {"ca.crt": Path(kafka.authority.file).read_text()},
        "city-app": {"password": PASSWORD},
        "city-ca": {"ca.crt": Path(postgres.authority.file).read_text()},
    }
    more = {
        "mqtt": {"caSecret": "mqtt-ca"},
        "strimzi": {"cluster": "events", "user": {"enabled": True}},
    }
    installation = Installation(Node(site, addresses), secrets, EXISTING, more)
    grant_as_strimzi_would(kafka, installation.release.named("KafkaUser", USER))
    installation.start("migrate").succeeds()
    installation.run(*CORE)
    installation.start("check").succeeds()
    broker.publish("-s", reading(0)[1])
    eventually(lambda: query(postgres.url("either@"), STORED) == [(1,)], "the row")


def serve_trial(site: Site, release: Release) -> dict[str, str]:
    """Mosquitto and Kafka with the trial's own settings, and the stack's PostGIS."""
    mqtt, kafka, controller = free_port(), free_port(), free_port()
    files = release.named("ConfigMap", "culvert-trial-mosquitto")["data"]
    listener, *lines = files["mosquitto.conf"].splitlines()
    assert listener == "listener 1883"
    site.serve("mosquitto", mqtt, *(it.replace("/mosquitto/data", ".") for it in lines))

    advertised = release.config("alerts")["kafka"]["brokers"]
    here = {
        advertised: f"127.0.0.1:{kafka}",
        "//:9092": f"//127.0.0.1:{kafka}",
        ":9093": f":{controller}",
        "/var/lib/kafka/": "",
    }
    properties = []
    for variable in release.pods["trial-kafka"]["spec"]["containers"][0]["env"]:
        name = variable["name"].removeprefix("KAFKA_").lower().replace("_", ".")
        value = variable["value"]
        for there, local in here.items():
            value = value.replace(there, local)
        properties.append(f"{name}={value}")
    site.serve("kafka", kafka, controller, *properties)
    return {
        "culvert-trial-mosquitto:1883": f"127.0.0.1:{mqtt}",
        advertised: here[advertised],
        "postgresql://culvert@culvert-trial-postgis:5432/culvert": site.database_url,
    }


def test_the_trial_as_its_notes_describe_it(site: Site) -> None:
    node = Node(site, serve_trial(site, render(TRIAL)))
    installation = Installation(node, {}, TRIAL)
    migration = installation.start("migrate")
    console = installation.run(*CORE, "console")["console"]
    migration.succeeds()
    installation.start("check").succeeds()

    fleet = site.directory / "fleet.csv"
    fleet.write_text(installation.execute("postgis-sink", "simulate", "--assets"))
    installation.execute("postgis-sink", "assets", "import", str(fleet), "--crs=4326")
    installation.execute("postgis-sink", "simulate", "--backfill=10m")
    site.expect("SELECT count(last_seen_at) FROM gis.asset_status", (380,))
    assets = console_says(console, "/api/assets", TRIAL["trial"]["password"])
    assert len(assets["features"]) == 380
    assert "normaliser" in installation.execute("postgis-sink", "status")


def serve_hooks(site: Site, called: list[str]) -> str:
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            called.append(self.path)
            self.send_response(204)
            self.end_headers()

        do_GET = do_POST

    server = site.cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Hook))
    Thread(target=server.serve_forever, daemon=True).start()
    site.cleanup.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def assert_topics_are_as_declared(release: Release, prefix: str) -> None:
    """Whether Strimzi or a service makes a topic first, it must be the same topic."""
    admin = AdminClient({"bootstrap.servers": os.environ["STACK_KAFKA_BROKERS"]})
    topics = admin.list_topics(timeout=60).topics
    declared = {it["spec"]["topicName"]: it["spec"] for it in release.all("KafkaTopic")}
    assert set(declared) == {it for it in topics if it.startswith(f"{prefix}.")}
    for name, spec in declared.items():
        assert len(topics[name].partitions) == spec["partitions"], name
        (answer,) = admin.describe_configs([ConfigResource("topic", name)]).values()
        made = {k: v.value for k, v in answer.result(60).items()}
        assert {k: str(v) for k, v in spec["config"].items()}.items() <= made.items()


def test_every_optional_service(site: Site) -> None:
    site.sql("""CREATE TABLE bins (id text, "Fill" int);
                CREATE TABLE valves (id text PRIMARY KEY)""")
    frost, called = FakeFrost(), []
    site.cleanup.callback(frost.close)
    frost.authorization = "Bearer frost-token"
    hooks, mqtt = serve_hooks(site, called), f"mqtt://127.0.0.1:{site.mqtt_port}"
    addresses = {f"mqtt://{it}.example.org": mqtt for it in EVERYTHING["brokers"]} | {
        "mqtts://mqtt.example.org": mqtt,
        "events-kafka-bootstrap:9093": os.environ["STACK_KAFKA_BROKERS"],
        "https://registry.example.org": os.environ["STACK_REGISTRY_URL"],
        "https://frost.example.org/v1.1": frost.url,
    }
    logins = ["mqtt", "registry", "console", *EVERYTHING["brokers"]]
    roles = ["owner", "writer", "tables", "replication"]
    secrets = {
        **{it: {"username": USER, "password": PASSWORD} for it in logins},
        **{it: {"uri": site.database_url} for it in roles},
        "frost": {"token": "frost-token"},
        "dead-man": {"dead_man_url": f"{hooks}/alive"},
        "crew": {
            "url": f"{hooks}/crew",
            "secret": base64.b64encode(bytes(32)).decode(),
        },
    }
    without_tls = {
        "mqtt": {"certSecret": ""},
        "kafka": {"existingSecret": "", "caSecret": ""},
        "strimzi": {"user": {"enabled": False}, "topics": {"replicas": 1}},
    }
    installation = Installation(Node(site, addresses), secrets, EVERYTHING, without_tls)
    valves = Subscriber(site.directory, site.mqtt_port, "city/valves/#")
    site.cleanup.callback(valves.close)
    installation.start("migrate").succeeds()
    secrets["reader"] = {"uri": login_in_role(site, "culvert_reader")}
    optional = ["notifier", "console", "sensorthings-sink", "table-sink", "outbound"]
    console = installation.run(*CORE, *optional)["console"]
    installation.start("check").succeeds()
    installation.start("replay").succeeds()

    lifted = ("city/manholes/north/MH-0/telemetry", '{"cover_open": true}')
    site.publish([reading(0), lifted, ("city/bins/B-1", '{"fill": 70}')])
    site.sql("INSERT INTO valves VALUES ('V-1')")
    site.expect(STORED, (2,))
    site.expect("TABLE bins", ("B-1", 70))
    eventually(valves.heard, "the valve's message")
    eventually(frost.observations, "an observation")
    eventually(lambda: "/crew" in called, "the webhook")
    assert console_says(console, "/api/assets", PASSWORD)["type"] == "FeatureCollection"
    assert "notifier.crew" in str(console_says(console, "/api/pipeline", PASSWORD))
    assert_topics_are_as_declared(installation.release, site.name)
