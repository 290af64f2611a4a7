"""A test's own view of a SensorThings server, and its own sink."""

import json
import os
import uuid
from base64 import b64encode
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

from confluent_kafka import Consumer

from ..drill.frost import ID
from ..drill.process import within
from ..offsets import await_committed, end_offsets

MINUTE = timedelta(minutes=1)
START = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(days=1)


def minute(number):
    return START + number * MINUTE


def basic(credentials):
    return f"Basic {b64encode(credentials.encode()).decode()}"


class Server:
    """What one test sees of a server, with its tag taken off every name."""

    def __init__(self, url):
        self.url, self.tag = url, f"t{uuid.uuid4().hex[:10]}_"
        credentials, _, host = urlsplit(url).netloc.rpartition("@")
        root = urlsplit(url)._replace(netloc=host).geturl().rstrip("/")
        self._root = root.removesuffix("/v1.1") + "/v1.1"
        self.headers = (
            {"Authorization": basic(unquote(credentials))} if credentials else {}
        )

    def ask(self, method, path, **options):
        query = urlencode({f"${name}": value for name, value in options.items()})
        request = Request(
            f"{self._root}/{path}?{query}", None, self.headers, method=method
        )
        with urlopen(request, timeout=300) as answer:
            return json.loads(answer.read().decode().replace(self.tag, "") or "null")

    def list(self, path, **options):
        found = []
        while True:
            page = self.ask(
                "GET", path, top=1000, skip=len(found), orderby="id", **options
            )
            found += page["value"]
            if "@iot.nextLink" not in page:
                return found

    def own(self, collection):
        return self.list(collection, filter=f"startswith(name,'{self.tag}')")

    def names(self, collection):
        return sorted(it["name"] for it in self.own(collection))

    def locations(self):
        """The points of each Thing."""
        paths = {it["name"]: self.path("Things", it) for it in self.own("Things")}
        return {
            name: [
                it["location"]["coordinates"] for it in self.list(f"{path}/Locations")
            ]
            for name, path in paths.items()
        }

    def delete(self, collection):
        for it in self.own(collection):
            self.ask("DELETE", self.path(collection, it))

    def path(self, collection, entity):
        return f"{collection}({entity[ID]!r})"

    def count(self):
        own = f"startswith(Datastream/name,'{self.tag}')"
        return self.ask("GET", "Observations", filter=own, top=0, count="true")[
            "@iot.count"
        ]

    def observations(self):
        """Each, with its datastream's properties."""
        fields = "id,phenomenonTime,resultTime,result,resultQuality"
        return [
            it | datastream["properties"]
            for datastream in self.own("Datastreams")
            for it in self.list(
                f"{self.path('Datastreams', datastream)}/Observations", select=fields
            )
        ]

    def values(self, owner="sensor_id"):
        """Counts each owner, metric, minute and result."""
        return Counter(
            (
                it[owner],
                it["metric"],
                (datetime.fromisoformat(it["phenomenonTime"]) - START) / MINUTE,
                it["result"],
            )
            for it in self.observations()
        )


class City:
    """A test's own sink and server. The sink starts after what earlier tests sent."""

    def __init__(self, cleanup, site, server):
        self.cleanup, self.site, self.server, self.tag = (
            cleanup,
            site,
            server,
            server.tag,
        )
        brokers, group = (
            os.environ["STACK_KAFKA_BROKERS"],
            f"{site.name}.sensorthings-sink",
        )
        consumer = Consumer({"bootstrap.servers": brokers, "group.id": group})
        self._group = cleanup.enter_context(closing(consumer))
        self._beginning = self._ends()
        self._group.commit(offsets=self._beginning, asynchronous=False)

    def _ends(self):
        return end_offsets(self._group, f"{self.site.name}.readings")

    def start_sink(self, **settings):
        settings = {"SENSORTHINGS__URL": self.server.url} | settings
        self.sink = self.site.start("sensorthings-sink", **settings)
        self.cleanup.callback(self.sink.stop)

    def settle(self):
        """Waits until the sink has committed all that is in Kafka now."""
        ends = {it.partition: it.offset for it in self._ends()}

        def lag():
            committed = self._group.committed(self._ends())
            return sum(max(0, ends[it.partition] - it.offset) for it in committed)

        while behind := lag():
            self.sink.await_ready(lambda: lag() < behind)

    def replay(self):
        """Rewinds the sink's group, and returns how many observations that changed."""
        self.sink.stop()
        self._group.commit(offsets=self._beginning, asynchronous=False)
        self.start_sink()
        self.settle()
        return self.sink.metric("culvert_records_written_total")

    def decode_again(self, sensor, **settings):
        """Returns what changed. It covers only what the normaliser has committed."""
        brokers, prefix = os.environ["STACK_KAFKA_BROKERS"], self.site.name
        await_committed(brokers, f"{prefix}.normaliser", f"{prefix}.raw")
        command = ["replay", "--decode", "--json", "--sensor", self.tag + sensor]
        return json.loads(self.site.culvert(*command, **settings).stdout)["changed"]

    def register(self, *rows):
        lines = ["asset_id,lon,lat,name,district", *(self.tag + it for it in rows)]
        (self.site.directory / "assets.csv").write_text("\n".join(lines))
        self.site.culvert("assets", "import", "assets.csv", "--crs", "EPSG:4326")

    def message(self, sensor, at, **metrics):
        payload = {self.tag + name: value for name, value in metrics.items()}
        time = {} if at is None else {"ts": minute(at).isoformat()}
        return "meters", json.dumps({"sensor_id": self.tag + sensor} | time | payload)

    def send(self, sensor, at, **metrics):
        self.site.publish([self.message(sensor, at, **metrics)])

    def expect(self, *values, owner="sensor_id"):
        """Waits until the server holds these, once each, and nothing else."""
        within(120, lambda: self.server.values(owner) == Counter(values))
        assert self.server.values(owner) == Counter(values), self.sink.stuck("differs")

    def rows(self, sensor=""):
        return (
            f"culvert.observations WHERE starts_with(sensor_id, '{self.tag}{sensor}')"
        )

    def expect_in_postgis(self, count, sensor=""):
        self.site.expect(f"SELECT count(*) FROM {self.rows(sensor)}", (count,))
