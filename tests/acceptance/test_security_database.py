"""Each sslmode beside libpq's own verdict, passwords and client certificates."""

import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pytest

from ..drill.process import free_port
from .certificates import Authority
from .site import Site, eventually, query
from .test_security import (
    PASSWORD,
    USER,
    WRONG,
    assert_refused,
    checked,
    start_apart,
    talkative_site,
    userinfo,
)

MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
RULES = """
host      postgres culvert   127.0.0.1/32 trust
host      all      culvert   127.0.0.1/32 scram-sha-256
host      all      either    127.0.0.1/32 trust
hostssl   all      only_tls  127.0.0.1/32 trust
hostnossl all      never_tls 127.0.0.1/32 trust
hostssl   all      certified 127.0.0.1/32 cert
"""


def libpq_connects(url: str) -> bool:
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


class Postgres:
    def __init__(self, site: Site) -> None:
        self.site, self.port = site, free_port()
        self.authority = Authority(site.directory, "city")
        self.stranger = Authority(site.directory, "stranger")
        # The server takes a key only from its own user, who is given this directory.
        home = site.directory / f"postgres-{self.port}"
        home.mkdir()
        server = self.authority.issue("postgres")
        (home / "rules").write_text(RULES)
        options = [
            f"--hba_file={home / 'rules'}",
            f"--ssl_cert_file={shutil.copy(server.certificate, home)}",
            f"--ssl_key_file={shutil.copy(server.key, home)}",
            f"--ssl_ca_file={shutil.copy(self.authority.file, home)}",
        ]
        site.serve("postgres", self.port, "--ssl=on", "--fsync=off", *options)
        admin = f"postgresql://culvert@127.0.0.1:{self.port}/postgres"
        eventually(lambda: libpq_connects(admin), "PostgreSQL")
        query(admin, "CREATE DATABASE city")
        password = psycopg.sql.quote(PASSWORD)
        query(admin, f"ALTER ROLE {USER} PASSWORD {password}")
        for role in ["either", "only_tls", "never_tls", "certified"]:
            query(admin, f"CREATE ROLE {role} LOGIN SUPERUSER")

    def url(self, login: str, options: str = "", host: str = "127.0.0.1") -> str:
        return f"postgresql://{login}{host}:{self.port}/city?{options}".rstrip("?")

    def connects(self, url: str, **settings: str) -> bool:
        return checked(self.site, "database", {"DATABASE__URL": url} | settings)[0]

    def assert_like_libpq(self, urls: list[str]) -> None:
        expected = {url: libpq_connects(url) for url in urls}
        assert set(expected.values()) == {True, False}
        assert {url: self.connects(url) for url in urls} == expected


@pytest.fixture(scope="module")
def postgres() -> Iterator[Postgres]:
    with talkative_site() as site:
        yield Postgres(site)


@pytest.fixture(autouse=True)
def no_certificates_at_home(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))


def test_each_mode_against_a_server_without_tls(postgres: Postgres) -> None:
    url = f"{postgres.site.database_url}?sslrootcert={postgres.authority.file}"
    postgres.assert_like_libpq([f"{url}&sslmode={it}" for it in MODES])


def test_each_mode_against_each_rule(postgres: Postgres) -> None:
    cases = itertools.product(["either@", "only_tls@", "never_tls@"], MODES)
    postgres.assert_like_libpq([postgres.url(it, f"sslmode={m}") for it, m in cases])


def test_each_mode_against_each_certificate(postgres: Postgres) -> None:
    trusted, other = postgres.authority.file, postgres.stranger.file
    servers = [(trusted, "127.0.0.1"), (trusted, "localhost"), (other, "127.0.0.1")]
    cases = itertools.product(["either@", "only_tls@"], MODES[1:], servers)
    urls = [
        postgres.url(role, f"sslmode={mode}&sslrootcert={roots}", host)
        for role, mode, (roots, host) in cases
    ]
    # The one difference: libpq answers an untrusted certificate by using plain text.
    stricter = postgres.url("either@", f"sslmode=prefer&sslrootcert={other}")
    assert libpq_connects(stricter) and not postgres.connects(stricter)
    postgres.assert_like_libpq([it for it in urls if it != stricter])


def test_the_systems_roots_vouch_only_for_a_name(
    postgres: Postgres, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("SSL_CERT_FILE", postgres.authority.file)
    for options in ["sslmode=verify-ca", "sslmode=require&sslrootcert=system"]:
        assert postgres.connects(postgres.url("either@", options))
        assert not postgres.connects(postgres.url("either@", options, "localhost"))


def test_scram_with_an_odd_password(postgres: Postgres) -> None:
    assert postgres.connects(postgres.url(userinfo()))
    assert postgres.connects(postgres.url(userinfo(), "channel_binding=require"))
    for url in [
        postgres.url(f"{USER}@"),
        postgres.url(userinfo(WRONG), "sslmode=require"),
    ]:
        assert postgres.connects(url, DATABASE__PASSWORD=PASSWORD), url


def test_a_string_of_keywords_is_refused(postgres: Postgres) -> None:
    keywords = f"host=127.0.0.1 port={postgres.port} user=either dbname=city"
    settings = {"DATABASE__URL": keywords, "DATABASE__PASSWORD": PASSWORD}
    is_ok, detail = checked(postgres.site, "configuration", settings)
    assert not is_ok and "postgresql://" in detail


def test_client_certificate(postgres: Postgres) -> None:
    client = postgres.authority.issue("certified")
    files = f"sslcert={client.certificate}&sslkey={client.key}"
    verified = f"sslmode=verify-full&sslrootcert={postgres.authority.file}"
    cases = itertools.product(["certified@"], [files, f"{files}&{verified}", verified])
    postgres.assert_like_libpq([postgres.url(*it) for it in cases])


def test_refusals(postgres: Postgres) -> None:
    verified = "sslmode=verify-full&sslrootcert="
    trusted, other = postgres.authority.file, postgres.stranger.file
    impostor = postgres.stranger.issue("certified")
    files = f"sslmode=require&sslcert={impostor.certificate}&sslkey={impostor.key}"
    cases = [
        (postgres.url(userinfo(WRONG)), "password authentication failed"),
        (postgres.url(userinfo(), verified + other), "certificate verify failed"),
        (postgres.url(userinfo(), "sslrootcert=system"), "certificate verify failed"),
        (postgres.url(userinfo(), verified + trusted, "localhost"), "name mismatch"),
        (postgres.url("only_tls@", "sslmode=disable"), "no pg_hba.conf entry"),
        (postgres.url("certified@"), "valid client certificate"),
        (postgres.url("certified@", files), "unknown ca"),
    ]
    started = [
        (start_apart(postgres.site, "postgis-sink", {"DATABASE__URL": url}), why)
        for url, why in cases
    ]
    for service, why in started:
        assert_refused(service, why)
