"""What the tests of each connection share."""

import base64
import json
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

from .site import Service, Site

USER = "culvert"
# It has each character that a URL, a query string or a shell treats specially.
PASSWORD = "hush7hush p@:/?#&=+%41'é"
WRONG = "hush7hush-wrong"
TOPIC = "city/manholes/north/MH-1/telemetry"
READING = (TOPIC, '{"water_mm":245}')
STORED = "SELECT sensor_id, metrics FROM culvert.observations"
ROW = ("MH-1", {"water_mm": 245})

Settings = dict[str, str]


@contextmanager
def talkative_site() -> Iterator[Site]:
    """Its processes log all that they can."""
    with ExitStack() as cleanup:
        site = Site(cleanup)
        site.settings |= {"RUST_LOG": "trace", "CULVERT_KAFKA__PARTITIONS": "1"}
        yield site


def login(section: str, password: str = PASSWORD) -> Settings:
    return {f"{section}__USERNAME": USER, f"{section}__PASSWORD": password}


def userinfo(password: str = PASSWORD) -> str:
    return f"{USER}:{quote(password, safe='')}@"


def assert_no_secret(text: str) -> None:
    """In the spellings that protocols and debug output give it."""
    mark = b"hush7hush"
    spellings = [mark.decode(), mark.hex(), mark.hex(" "), str(list(mark))[1:-1]]
    spellings += [base64.b64encode(mark[at : at + 6]).decode() for at in range(3)]
    leaks = [it for it in text.splitlines() if any(word in it for word in spellings)]
    assert not leaks, leaks[0][:400]


def assert_discreet(service: Service) -> None:
    pages = service.get("/readyz") + service.get("/metrics")
    assert_no_secret(pages + service.log.read_text(errors="replace"))


def checked(site: Site, name: str, settings: Settings) -> tuple[bool, str]:
    """What `culvert check` says of one connection."""
    done = site.culvert("check", "--json", check=False, **settings)
    assert_no_secret(done.stdout + done.stderr)
    checks = {it["check"]: it for it in map(json.loads, done.stdout.splitlines())}
    assert name in checks, done.stdout
    return checks[name]["ok"], checks[name]["detail"]


def assert_accepted(site: Site, name: str, settings: Settings) -> str:
    is_ok, detail = checked(site, name, settings)
    assert is_ok, detail
    return detail


def start_apart(site: Site, services: str, settings: Settings) -> Service:
    """With a session and a spool of its own, so that several can run at once."""
    name = uuid.uuid4().hex
    own = {"MQTT__CLIENT_ID": name, "SPOOL__DIR": str(site.directory / name)}
    return site.start(services, **own | settings)


def assert_refused(service: Service, words: str) -> None:
    """It says why, counts it, and keeps trying."""
    service.waits_for(words)
    assert service.metric("culvert_authentication_failures_total") > 0
    assert_discreet(service)
    service.expect_alive()
    service.crash()
