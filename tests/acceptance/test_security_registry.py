"""Logins and a private authority for the schema registry.

Apicurio checks logins only through an OpenID server, so a proxy in front of it demands them.
"""

import base64
import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from .certificates import Authority
from .site import Site
from .test_security import (
    PASSWORD,
    READING,
    ROW,
    STORED,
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

REGISTRY = urlsplit(os.environ["STACK_REGISTRY_URL"])
SECTION = "SCHEMA_REGISTRY"
TOKEN = "hush7hush.token"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


class Gatekeeper(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = 401, b"<html>Who are you?</html>"
        logins = [f"Basic {BASIC}", f"Bearer {TOKEN}"]
        if self.headers["Authorization"] in logins or self.connection.getpeercert():
            del self.headers["Authorization"]
            with closing(HTTPConnection(REGISTRY.netloc, timeout=60)) as registry:
                registry.request(self.command, self.path, request, dict(self.headers))
                response = registry.getresponse()
                status, body = response.status, response.read()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


class Proxy:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.authority = Authority(site.directory, "city")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.authority.issue("registry").combined())
        tls.load_verify_locations(self.authority.file)
        tls.verify_mode = ssl.CERT_OPTIONAL
        server = ThreadingHTTPServer(("127.0.0.1", 0), Gatekeeper)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.port = site.cleanup.enter_context(server).server_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.cleanup.callback(server.shutdown)

    def at(self, host: str = "127.0.0.1") -> Settings:
        return {
            f"{SECTION}__URL": f"https://{host}:{self.port}{REGISTRY.path}",
            f"{SECTION}__CA_FILE": self.authority.file,
        }


@pytest.fixture(scope="module")
def proxy() -> Iterator[Proxy]:
    with talkative_site() as site:
        yield Proxy(site)


def test_each_login(proxy: Proxy) -> None:
    for settings in [
        proxy.at() | login(SECTION),
        proxy.at(f"{userinfo()}127.0.0.1"),
        proxy.at() | {f"{SECTION}__TOKEN": TOKEN},
        proxy.at() | proxy.authority.issue(USER).settings(SECTION),
    ]:
        assert "subjects" in assert_accepted(proxy.site, "schema registry", settings)


def test_a_reading_is_registered_and_looked_up(proxy: Proxy) -> None:
    settings = proxy.at() | login(SECTION)
    pipeline = proxy.site.run("mqtt-ingress normaliser postgis-sink", **settings)
    proxy.site.publish([READING])
    proxy.site.expect(STORED, ROW)
    assert_discreet(pipeline)
    pipeline.crash()


def test_refusals(proxy: Proxy) -> None:
    untrusted = {f"{SECTION}__CA_FILE": Authority(proxy.site.directory, "other").file}
    cases = [
        (proxy.at(f"{userinfo(WRONG)}127.0.0.1"), "401"),
        (proxy.at() | {f"{SECTION}__TOKEN": WRONG}, "401"),
        (proxy.at() | login(SECTION) | untrusted, "certificate verify failed"),
        (proxy.at("localhost") | login(SECTION), "certificate verify failed"),
    ]
    started = [(start_apart(proxy.site, "normaliser", it), why) for it, why in cases]
    for service, why in started:
        assert_refused(service, why)
