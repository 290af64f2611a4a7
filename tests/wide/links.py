"""Sites whose links are plain or TLS."""

from contextlib import ExitStack

from ..acceptance.site import Site
from ..acceptance.test_security_database import Postgres
from ..acceptance.test_security_kafka import Kafka
from ..drill.process import free_port
from ..peers.brokers import Mosquitto
from ..peers.sides import Culvert


def on_the_stack(cleanup: ExitStack) -> Culvert:
    site = Site(cleanup, *Mosquitto.SETTINGS)
    return Culvert(site, site.mqtt_port, is_off_machine=False)


class SecureServers:
    """The security tests' Kafka and PostgreSQL, which take both kinds of link."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._kafka, self._postgres = Kafka(Site(cleanup)), Postgres(Site(cleanup))
        self._authority = self._postgres.authority
        self._broker = self._authority.issue("broker")

    def plain(self, cleanup: ExitStack, *mosquitto: str) -> Culvert:
        server = self._postgres.url("either@")
        site = Site(cleanup, *Mosquitto.SETTINGS, *mosquitto, postgres=server)
        site.settings |= {
            "CULVERT_KAFKA__BROKERS": self._kafka.at("PLAINTEXT")["KAFKA__BROKERS"],
            "CULVERT_DATABASE__URL": f"{site.database_url}?sslmode=disable",
        }
        return Culvert(site, site.mqtt_port, is_off_machine=False)

    def tls(self, cleanup: ExitStack) -> Culvert:
        """The publisher's link stays plain: it is not Culvert's."""
        port, roots = free_port(), self._authority.file
        side = self.plain(
            cleanup,
            f"listener {port} 127.0.0.1",
            f"certfile {self._broker.certificate}",
            f"keyfile {self._broker.key}",
        )
        side.overrides |= self._kafka.at("TLS") | {
            "MQTT__URL": f"mqtts://127.0.0.1:{port}",
            "MQTT__CA_FILE": roots,
            "DATABASE__URL": f"{side.site.database_url}?sslmode=verify-full&sslrootcert={roots}",
        }
        return side
