"""TLS, client certificates, WebSocket and passwords, against Mosquitto."""

import getpass
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pytest

from ..drill.process import Process, free_port, listening
from .certificates import RSA, Authority
from .site import SHIPPED_MOSQUITTO, Site
from .test_import import values
from .test_security import (
    PASSWORD,
    TOPIC,
    USER,
    WRONG,
    Settings,
    assert_accepted,
    assert_discreet,
    assert_refused,
    login,
    start_apart,
    talkative_site,
    userinfo,
)

SOURCE = "source mqtt"


def websocket_mosquitto() -> Path:
    for directory in os.get_exec_path():
        program = Path(directory, "mosquitto")
        if program.is_file() and b"Opening websockets" in program.read_bytes():
            return program
    pytest.fail("no mosquitto on the PATH has WebSocket; Debian's has")


class Broker:
    """It has a listener for each scheme, and one more for each that demands a certificate."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.authority = Authority(site.directory, "city")
        self.stranger = Authority(site.directory, "stranger")
        self.client = self.authority.issue(USER)
        server = self.authority.issue("broker")
        passwords = site.directory / "passwords"
        command = ["mosquitto_passwd", "-b", "-c", passwords, USER, PASSWORD]
        subprocess.run(command, check=True)

        tls = f"certfile {server.certificate}\nkeyfile {server.key}\ncafile {self.authority.file}"
        mutual = f"{tls}\nrequire_certificate true\nuse_identity_as_username true"
        websocket = "protocol websockets\nsocket_domain ipv4"
        listeners = {
            "mqtt": "",
            "mqtts": tls,
            "mqtts mutual": mutual,
            "ws": websocket,
            "wss": f"{websocket}\n{tls}",
            "wss mutual": f"{websocket}\n{mutual}",
        }
        self.ports = {name: free_port() for name in listeners}
        lines = [SHIPPED_MOSQUITTO, f"user {getpass.getuser()}"]
        lines += [f"password_file {passwords}", "allow_anonymous false"]
        for name, options in listeners.items():
            lines += [f"listener {self.ports[name]} 127.0.0.1", options]
        config = site.directory / "secure.conf"
        config.write_text("\n".join(lines) + "\n")
        process = Process(
            config.with_suffix(".log"), [websocket_mosquitto(), "-c", config]
        )
        site.cleanup.callback(process.close)
        for port in self.ports.values():
            process.await_ready(partial(listening, port))

    def at(self, listener: str, host: str = "127.0.0.1") -> Settings:
        scheme = listener.split()[0]
        path = "/mqtt" if scheme.startswith("ws") else ""
        url = {"MQTT__URL": f"{scheme}://{host}:{self.ports[listener]}{path}"}
        is_tls = scheme in ("mqtts", "wss")
        return url | ({"MQTT__CA_FILE": self.authority.file} if is_tls else {})

    def publish(self, mode: str, text: str) -> None:
        address = ["-h", "127.0.0.1", "-p", str(self.ports["mqtt"])]
        message = ["-q", "1", "-t", TOPIC, mode]
        command = ["mosquitto_pub", *address, "-u", USER, "-P", PASSWORD, *message]
        subprocess.run(command, input=text, text=True, check=True, timeout=120)


@pytest.fixture(scope="module")
def broker() -> Iterator[Broker]:
    with talkative_site() as site:
        yield Broker(site)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("listener", ["mqtt", "mqtts", "ws", "wss"])
def test_password(broker: Broker, listener: str, version: str) -> None:
    settings = broker.at(listener) | login("MQTT") | {"MQTT__VERSION": version}
    assert assert_accepted(broker.site, SOURCE, settings) == f"MQTT {version}, QoS 1"


def test_password_in_the_url(broker: Broker) -> None:
    assert_accepted(broker.site, SOURCE, broker.at("wss", f"{userinfo()}127.0.0.1"))


def test_password_from_a_file(broker: Broker, tmp_path: Path) -> None:
    secret, config = tmp_path / "password", tmp_path / "culvert.toml"
    secret.write_text(PASSWORD + "\r\n")
    config.write_text(f'[mqtt]\nusername = "{USER}"\npassword_file = "{secret}"')
    assert_accepted(broker.site, SOURCE, broker.at("mqtts") | {"CONFIG": str(config)})


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("listener", ["mqtts mutual", "wss mutual"])
def test_client_certificate(broker: Broker, listener: str, version: str) -> None:
    settings = broker.at(listener) | broker.client.settings("MQTT")
    assert_accepted(broker.site, SOURCE, settings | {"MQTT__VERSION": version})


def test_each_form_of_key(broker: Broker) -> None:
    ec, rsa = broker.client, broker.authority.issue("rsa", kind=RSA)
    for files in [
        rsa.settings("MQTT"),
        rsa.settings("MQTT") | {"MQTT__KEY_FILE": rsa.key_as("pkcs1", "-traditional")},
        ec.settings("MQTT") | {"MQTT__KEY_FILE": ec.key_as("sec1", "-traditional")},
        {"MQTT__CERT_FILE": ec.combined()},
    ]:
        assert_accepted(broker.site, SOURCE, broker.at("mqtts mutual") | files)


def test_refusals(broker: Broker) -> None:
    right, wrong = login("MQTT"), login("MQTT", WRONG)
    impostor = broker.stranger.issue(USER).settings("MQTT")
    cases = [
        (broker.at("mqtts") | wrong, "authentication failed"),
        (broker.at("mqtt") | wrong | {"MQTT__VERSION": "3"}, "authentication failed"),
        (broker.at("wss") | wrong, "authentication failed"),
        (broker.at("mqtts mutual"), "certificate required"),
        (broker.at("mqtts mutual") | impostor, "unknown ca"),
    ]
    for listener in ["mqtts", "wss"]:
        untrusted = {"MQTT__CA_FILE": broker.stranger.file}
        cases += [
            (broker.at(listener) | right | untrusted, "certificate verify failed"),
            (broker.at(listener, "localhost") | right, "hostname mismatch"),
        ]
    system_roots = broker.at("mqtts") | right | {"MQTT__CA_FILE": ""}
    cases.append((system_roots, "certificate verify failed"))
    started = [(start_apart(broker.site, "mqtt-ingress", it), why) for it, why in cases]
    for service, why in started:
        assert_refused(service, why)


def test_a_renewed_certificate_needs_no_restart(broker: Broker) -> None:
    mounted = broker.stranger.issue("mounted")
    settings = broker.at("mqtts mutual") | mounted.settings("MQTT")
    ingress = start_apart(broker.site, "mqtt-ingress", settings)
    ingress.waits_for("unknown ca")
    mounted.key.write_bytes(broker.client.key.read_bytes())
    mounted.certificate.write_bytes(broker.client.certificate.read_bytes())
    assert_discreet(ingress.ready())
    ingress.crash()


@pytest.mark.parametrize("listener", ["mqtts", "wss"])
def test_a_burst_and_a_huge_message(broker: Broker, listener: str) -> None:
    site, topic = broker.site, f"{broker.site.name}.{listener}"
    site.configure(f'[[routes]]\nfilter = "city/#"\nkafka_topics = ["{topic}"]')
    ingress = start_apart(site, "mqtt-ingress", broker.at(listener) | login("MQTT"))
    ingress.ready()
    site.configure("")
    burst, huge = [str(it) for it in range(20_000)], os.urandom(1_000_000).hex()
    # In this order, since an idle Mosquitto sends only 40 kB a second over WebSocket.
    broker.publish("-s", huge)
    broker.publish("-l", "\n".join(burst) + "\n")
    assert values(topic, len(burst) + 1) == [it.encode() for it in [huge, *burst]]
    assert_discreet(ingress)
    ingress.crash()
