"""A fake SensorThings server, in memory, with FROST-Server's quirks.

It stores an observation as often as it is sent, answers 201 when rows fail, and gives
lists in pages. It knows only the requests that the sink and its tests make.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Lock, Thread
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from .process import free_port

Entity = dict[str, Any]

ID = "@iot.id"
PATH = re.compile(r"/v1\.1/(\w+)(?:\((\d+)\))?(?:/(\w+))?")
COLLECTION_OF_LINK = {
    "Things": "Things",
    "Locations": "Locations",
    "Thing": "Things",
    "Sensor": "Sensors",
    "ObservedProperty": "ObservedProperties",
    "Datastream": "Datastreams",
    "FeatureOfInterest": "FeaturesOfInterest",
}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class FakeFrost:
    def __init__(self, page_size: int = 100) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1.1"
        self.authorization: str | None = None
        """The header that every request must have."""
        self.refuses: Callable[[Entity], bool] = lambda _: False
        """Picks the observations that fail inside a 201."""
        self.on_request: Callable[[str, str], object] = lambda method, target: None
        """Called before a request is carried out. It may block, or raise `Refusal`."""
        self._page_size = page_size
        self._lock = Lock()
        self._ids = count(1)
        self._entities: dict[str, dict[int, Entity]] = defaultdict(dict)
        self._series: dict[int, dict[int, Entity]] = defaultdict(dict)
        self._http = _Listener(self)
        Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()

    def observations(self) -> list[tuple[str, str, datetime, Any]]:
        """Sensor id, metric, time and result of each, repeats included."""
        with self._lock:
            return [
                (
                    datastream["properties"]["sensor_id"],
                    datastream["properties"]["metric"],
                    datetime.fromisoformat(it["phenomenonTime"]),
                    it["result"],
                )
                for number, datastream in self._entities["Datastreams"].items()
                for it in self._series[number].values()
            ]

    def answer(self, method: str, target: str, body: Any) -> tuple[int, Any]:
        """The status, and a body or else the link to what was created."""
        self.on_request(method, target)
        address = urlsplit(target)
        path = PATH.fullmatch(address.path)
        if not path:
            raise Refusal(404, "Not a valid path")
        collection, number, related = path.groups()
        query = dict(parse_qsl(address.query))
        with self._lock:
            entity = self._entities[collection].get(int(number or 0))
            match method:
                case "POST" if collection == "CreateObservations":
                    return 201, [it for array in body for it in self._add_rows(array)]
                case "POST":
                    return 201, self._create(collection, body)
                case "GET" if not number:
                    return 200, self._page(self._entities[collection], path[0], query)
                case _ if entity is None:
                    raise Refusal(404, "Nothing found.")
                case "GET" if related:
                    found = self._related(collection, entity, related)
                    return 200, self._page(found, path[0], query)
                case "GET":
                    return 200, entity
                case "PATCH":
                    entity.update(body)
                case "DELETE":
                    self._delete(collection, entity)
            return 200, None

    def _create(self, collection: str, entity: Entity) -> str:
        for name in entity.keys() & COLLECTION_OF_LINK:
            links = entity[name] if isinstance(entity[name], list) else [entity[name]]
            for link in links:
                if link[ID] not in self._entities[COLLECTION_OF_LINK[name]]:
                    raise Refusal(400, f"No such entity '{name}' with id [{link[ID]}]")
        entity[ID] = number = next(self._ids)
        self._entities[collection][number] = entity
        if collection == "Observations":
            self._series[entity["Datastream"][ID]][number] = entity
        return f"{self.url}/{collection}({number})"

    def _add_rows(self, array: Entity) -> list[str]:
        outcomes = []
        for values in array["dataArray"]:
            row = dict(zip(array["components"], values, strict=True))
            row["Datastream"] = array["Datastream"]
            row["FeatureOfInterest"] = {ID: row.pop("FeatureOfInterest/id")}
            try:
                if self.refuses(row):
                    raise Refusal(400, "The fake was told to refuse this")
                outcomes.append(self._create("Observations", row))
            except Refusal as refusal:
                outcomes.append(f"error {refusal}")
        return outcomes

    def _related(self, collection: str, to: Entity, related: str) -> dict[int, Entity]:
        if (collection, related) == ("Datastreams", "Observations"):
            return self._series[to[ID]]
        link = {ID: to[ID]}
        return {
            number: it
            for number, it in self._entities[related].items()
            if link in it.values()
            or [link] in it.values()
            or {ID: number} in to.get(related, [])
        }

    def _delete(self, collection: str, entity: Entity) -> None:
        del self._entities[collection][entity[ID]]
        if collection == "Observations":
            del self._series[entity["Datastream"][ID]][entity[ID]]
            return
        for dependents in ("Datastreams", "Observations"):
            for it in list(self._related(collection, entity, dependents).values()):
                self._delete(dependents, it)

    def _condition(self, clause: str) -> Callable[[Entity], bool]:
        if equal := re.fullmatch(r"properties/(\w+) eq '(.*)'", clause):
            return lambda it: it.get("properties", {}).get(equal[1]) == equal[2]
        if named := re.fullmatch(r"startswith\((Datastream/)?name,'(.*)'\)", clause):
            datastreams = self._entities["Datastreams"]

            def is_named(it: Entity) -> bool:
                owner = datastreams[it["Datastream"][ID]] if named[1] else it
                return str(owner["name"]).startswith(named[2])

            return is_named
        if bound := re.fullmatch(r"phenomenonTime (ge|le) (\S+)", clause):
            limit = datetime.fromisoformat(bound[2])
            holds = limit.__le__ if bound[1] == "ge" else limit.__ge__
            return lambda it: holds(datetime.fromisoformat(it["phenomenonTime"]))
        raise Refusal(400, f"The fake has no such filter: {clause}")

    def _page(
        self, entities: dict[int, Entity], path: str, query: dict[str, str]
    ) -> Entity:
        found = list(entities.values())
        for clause in filter(None, query.get("$filter", "").split(" and ")):
            found = list(filter(self._condition(clause), found))
        start = int(query.get("$skip", 0))
        end = start + min(int(query.get("$top", 100)), self._page_size)
        page: Entity = {"value": found[start:end]}
        if query.get("$count") == "true":
            page["@iot.count"] = len(found)
        if start < end < len(found):
            # As from behind a proxy, the link leads nowhere.
            page["@iot.nextLink"] = f"{path}?{urlencode(query | {'$skip': end})}"
        return page


class _Listener(ThreadingHTTPServer):
    def __init__(self, frost: FakeFrost) -> None:
        self.frost = frost
        super().__init__(("127.0.0.1", frost.port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        frost = self.server.frost
        length = int(self.headers.get("Content-Length", 0))
        sent = self.rfile.read(length)
        if len(sent) < length:
            raise ConnectionAbortedError
        try:
            if frost.authorization not in (None, self.headers["Authorization"]):
                raise Refusal(401, "Unauthorized")
            status, body = frost.answer(
                self.command, self.path, json.loads(sent or b"0")
            )
        except Refusal as refusal:
            status, body = refusal.status, {"type": "error", "message": str(refusal)}
        self.send_response(status)
        if isinstance(body, str):
            self.send_header("Location", body)
        encoded = json.dumps(body).encode() if isinstance(body, dict | list) else b""
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass
