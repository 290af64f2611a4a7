"""TLS, SASL and client certificates against Kafka, and what its properties may change."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from ..drill.process import free_port
from .certificates import Authority
from .site import Site, eventually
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
    assert_no_secret,
    assert_refused,
    checked,
    login,
    start_apart,
    talkative_site,
)

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
LISTENERS = {
    "PLAINTEXT": "PLAINTEXT",
    "CONTROLLER": "PLAINTEXT",
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "LOGIN": "SASL_SSL",
    "BARE": "SASL_PLAINTEXT",
}
# What docs/security.md says that Culvert's user needs, on names that begin with its prefix.
GRANTS = {
    "TOPIC": ["READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS"],
    "GROUP": ["READ"],
    "TRANSACTIONAL_ID": ["WRITE"],
}


class Kafka:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.authority = Authority(site.directory, "city")
        self.stranger = Authority(site.directory, "stranger")
        self.ports = {name: free_port() for name in LISTENERS}
        ports = (self.ports["PLAINTEXT"], self.ports["CONTROLLER"])
        site.serve("kafka", *ports, *self._properties())
        admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{ports[0]}"})
        for mechanism in [ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512]:
            hashing = ScramCredentialInfo(mechanism, 4096)
            user = UserScramCredentialUpsertion(USER, hashing, PASSWORD.encode())
            admin.alter_user_scram_credentials([user])[USER].result(120)
        names, holder = (f"{site.name}.", "PREFIXED"), (f"User:{USER}", "*")
        grants = [
            AclBinding(kind, *names, *holder, operation, "ALLOW")
            for kind, operations in GRANTS.items()
            for operation in operations
        ]
        for granted in admin.create_acls(grants).values():
            granted.result(120)
        scram = self.at("LOGIN") | login("KAFKA")
        eventually(lambda: checked(site, "kafka", scram)[0], "Kafka to know its user")

    def _properties(self) -> list[str]:
        addresses = (f"{name}://127.0.0.1:{it}" for name, it in self.ports.items())
        protocols = (f"{name}:{it}" for name, it in LISTENERS.items())
        modules = "org.apache.kafka.common.security"
        password = PASSWORD.replace("é", r"\u00e9")
        plain = f'{modules}.plain.PlainLoginModule required user_{USER}="{password}";'
        scram = f"{modules}.scram.ScramLoginModule required;"
        return [
            f"listeners={','.join(addresses)}",
            f"listener.security.protocol.map={','.join(protocols)}",
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users=User:ANONYMOUS",
            "ssl.keystore.type=PEM",
            f"ssl.keystore.location={self.authority.issue('kafka').combined()}",
            "ssl.truststore.type=PEM",
            f"ssl.truststore.location={self.authority.file}",
            "listener.name.mutual.ssl.client.auth=required",
            f"sasl.enabled.mechanisms={','.join(MECHANISMS)}",
            *(
                f"listener.name.{name}.{it.lower()}.sasl.jaas.config={plain if it == 'PLAIN' else scram}"
                for name in ["login", "bare"]
                for it in MECHANISMS
            ),
        ]

    def at(self, listener: str, host: str = "127.0.0.1") -> Settings:
        return {
            "KAFKA__BROKERS": f"{host}:{self.ports[listener]}",
            "KAFKA__CA_FILE": "" if listener == "BARE" else self.authority.file,
        }


@pytest.fixture(scope="module")
def site() -> Iterator[Site]:
    with talkative_site() as site:
        yield site


@pytest.fixture(scope="module")
def kafka(site: Site) -> Kafka:
    return Kafka(site)


def test_tls(kafka: Kafka) -> None:
    assert_accepted(kafka.site, "kafka", kafka.at("TLS"))


def test_client_certificate(kafka: Kafka) -> None:
    client = kafka.authority.issue(USER)
    for files in [client.settings("KAFKA"), {"KAFKA__CERT_FILE": client.combined()}]:
        assert_accepted(kafka.site, "kafka", kafka.at("MUTUAL") | files)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_sasl(kafka: Kafka, mechanism: str) -> None:
    sasl = login("KAFKA") | {"KAFKA__SASL_MECHANISM": mechanism}
    assert_accepted(kafka.site, "kafka", kafka.at("LOGIN") | sasl)
    plain_text = kafka.at("BARE") | {"KAFKA__TLS": "false"}
    assert_accepted(kafka.site, "kafka", plain_text | sasl)


def test_refusals(kafka: Kafka) -> None:
    wrong = kafka.at("LOGIN") | login("KAFKA", WRONG)
    untrusted = {"KAFKA__CA_FILE": kafka.stranger.file}
    system_roots = {"KAFKA__CA_FILE": ""} | login("KAFKA")
    impostor = kafka.stranger.issue(USER).settings("KAFKA")
    foreign = {"KAFKA__PREFIX": "another"}
    cases = [
        (wrong | {"KAFKA__SASL_MECHANISM": it}, "Authentication failed")
        for it in MECHANISMS
    ] + [
        (kafka.at("TLS") | untrusted, "certificate verify failed"),
        (kafka.at("LOGIN") | system_roots, "certificate verify failed"),
        (kafka.at("TLS", "localhost"), "certificate verify failed"),
        (kafka.at("MUTUAL"), "SSL alert"),
        (kafka.at("MUTUAL") | impostor, "SSL alert"),
        (kafka.at("LOGIN") | login("KAFKA") | foreign, "authorization failed"),
    ]
    started = [(start_apart(kafka.site, "normaliser", it), why) for it, why in cases]
    assert "Authentication failed" in checked(kafka.site, "kafka", wrong)[1]
    for service, why in started:
        assert_refused(service, why)


def test_a_reading_crosses_scram_over_tls(kafka: Kafka, tmp_path: Path) -> None:
    (tmp_path / "password").write_text(PASSWORD + "\n")
    settings = kafka.at("LOGIN") | {
        "KAFKA__USERNAME": USER,
        "KAFKA__PASSWORD_FILE": str(tmp_path / "password"),
    }
    pipeline = kafka.site.run("all", **settings)
    kafka.site.publish([READING])
    kafka.site.expect(STORED, ROW)
    assert pipeline.metric("culvert_authentication_failures_total") == 0
    assert_discreet(pipeline)
    status = kafka.site.culvert("status", **settings)
    assert_no_secret(status.stdout + status.stderr)
    # Stopping commits the services' state, in a transaction.
    pipeline.stop()
    assert "authorization failed" not in pipeline.log.read_text().lower()


@pytest.mark.parametrize("key", ['"ssl.curves.list"', "ssl.curves.list"])
def test_a_property_reaches_the_client(kafka: Kafka, tmp_path: Path, key: str) -> None:
    config = tmp_path / "culvert.toml"
    others = 'linger.ms = 5\n"compression.type" = "gzip"'
    config.write_text(f'[kafka.properties]\n{others}\n{key} = "no-such-curve"')
    settings = kafka.at("TLS") | {"CONFIG": str(config)}
    is_ok, detail = checked(kafka.site, "kafka", settings)
    assert not is_ok and "ssl.curves.list" in detail
    override = {"KAFKA__PROPERTIES__SSL_CURVES_LIST": "P-256"}
    assert_accepted(kafka.site, "kafka", settings | override)


def test_no_property_touches_a_guarantee_or_verification(site: Site) -> None:
    for name, value in {
        "acks": "0",
        "request.required.acks": "1",
        "enable.idempotence": "false",
        "enable.auto.commit": "true",
        "auto.offset.reset": "latest",
        "isolation.level": "read_uncommitted",
        "message.timeout.ms": "1",
        "partitioner": "random",
        "group.id": "other",
        "security.protocol": "plaintext",
        "enable.ssl.certificate.verification": "false",
        "ssl.endpoint.identification.algorithm": "none",
        "sasl.password": WRONG,
    }.items():
        variable = f"KAFKA__PROPERTIES__{name.upper().replace('.', '_')}"
        is_ok, detail = checked(site, "configuration", {variable: value})
        assert not is_ok and f"{name} cannot be set" in detail
