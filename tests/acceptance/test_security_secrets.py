"""Secrets show in no error. The tests of each connection search its logs too."""

import base64
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest

from .site import Site, eventually
from .test_security import (
    WRONG,
    assert_discreet,
    assert_no_secret,
    checked,
    login,
    talkative_site,
    userinfo,
)


@pytest.fixture(scope="module")
def site() -> Iterator[Site]:
    with talkative_site() as site:
        yield site


@pytest.mark.parametrize(
    "toml",
    [
        f"mqtt.password = {WRONG}",
        f'mqtt.password = "{WRONG}',
        f'mqtt = "{WRONG}"',
        f'mqtt.password_file = "{WRONG}"',
        'mqtt.password_file = "/dev/null"',
        f'mqtt = {{ password = "{WRONG}", password_file = "culvert.toml" }}',
        f'mqtt.url = "mqqt://{userinfo()}127.0.0.1"',
        f'schema_registry.url = "https://{userinfo()}127.0.0.1:99999"',
        f"schema_registry.url = 'https://me:\"{WRONG}@127.0.0.1:99999'",
        f'notifier.channels.pager.webhook = "127.0.0.1/hooks/{WRONG}"',
    ],
)
def test_a_mistake_is_located_and_not_quoted(
    site: Site, tmp_path: Path, toml: str
) -> None:
    config = tmp_path / "wrong.toml"
    config.write_text(f"\n{toml}")
    settings = {"CONFIG": str(config), "MQTT__URL": ""}
    is_ok, detail = checked(site, "configuration", settings)
    assert not is_ok and "wrong.toml:2" in detail


def test_help_shows_no_variable(site: Site) -> None:
    settings = login("MQTT") | {"IMPORT_URL": f"postgresql://{userinfo()}127.0.0.1"}
    for command in [[], ["run"], ["check"], ["assets", "import"]]:
        text = site.culvert(*command, "--help", **settings).stdout
        assert "Usage" in text
        assert_no_secret(text)


def test_an_outage_shows_no_secret(site: Site) -> None:
    closed = site.cleanup.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    server = f"{userinfo()}127.0.0.1:{closed.getsockname()[1]}"
    secrets = {
        "MQTT__URL": f"wss://{server}/mqtt?token={WRONG}",
        "DATABASE__URL": f"postgresql://{server}/city",
        "DATABASE__PASSWORD": WRONG,
        "SCHEMA_REGISTRY__URL": f"https://{server}",
        "SCHEMA_REGISTRY__TOKEN": WRONG,
        "SENSORTHINGS__URL": f"https://{server}/v1.1",
        "NOTIFIER__CHANNELS__PAGER__WEBHOOK": f"https://{server}/hooks/{WRONG}",
        "NOTIFIER__CHANNELS__PAGER__SECRET": base64.b64encode(
            b"hush7hush" * 3
        ).decode(),
        "NOTIFIER__CHANNELS__DESK__ALERTMANAGER": f"https://{server}",
    }
    for name, secret in secrets.items():
        (site.directory / name).write_text(secret)
    files = {f"{name}_FILE": str(site.directory / name) for name in secrets}
    settings = files | {"MQTT__URL": "", "DATABASE__URL": ""}

    services = ["mqtt-ingress", "normaliser", "postgis-sink"]
    pipeline = site.start(" ".join(services), **settings)
    for command in [["check"], ["status"], ["migrate"], ["alerts", "test"]]:
        done = site.culvert(*command, check=False, **settings)
        assert "Connection refused" in done.stdout + done.stderr, command
        assert_no_secret(done.stdout + done.stderr)
    eventually(lambda: pipeline.get("/readyz").count("refused") >= len(services))
    assert pipeline.metric("culvert_authentication_failures_total") == 0
    assert_discreet(pipeline)
