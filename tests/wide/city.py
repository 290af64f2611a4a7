"""A running site that has taken a fleet's whole history through the pipeline."""

import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from random import Random

from ..acceptance.console_kit import Console
from ..acceptance.site import Site
from ..offsets import await_committed
from ..peers import kafka
from ..peers.brokers import Mosquitto
from . import traffic
from .fleet import SPACING_DEG, Fleet, Size

WINDOW_DEG = 15 * SPACING_DEG

# As a crew would have: all but the last day's alarms are seen to.
ACKNOWLEDGE = """
    UPDATE culvert.alerts SET acknowledged_at = cleared_at, acknowledged_by = 'crew'
    WHERE cleared_at < now() - interval '1 day'"""
TRIPS_OF_THE_WORST_DISTRICT = """
    WITH trips AS (
        SELECT asset_id, sensor_id, district, episode_id, id, longitude, latitude
        FROM gis.active_alarms WHERE kind = 'cover_tripped' AND asset_id IS NOT NULL
            AND district IN (SELECT district FROM gis.maintenance_due))
    SELECT DISTINCT ON (asset_id) * FROM trips
    WHERE district = (SELECT mode() WITHIN GROUP (ORDER BY district) FROM trips)
    ORDER BY asset_id"""


class City:
    def __init__(self, cleanup: ExitStack, size: Size, seed: int) -> None:
        started_at = time.monotonic()
        self.site = site = Site(cleanup, *Mosquitto.SETTINGS)
        cleanup.callback(kafka.delete_topics, site.name)
        site.settings["CULVERT_NOTIFIER__CHANNELS__DUTY__MQTT_TOPIC"] = "alarms"
        self.fleet = Fleet(size, seed)
        (site.directory / "assets.csv").write_text(self.fleet.register("Mill Lane"))
        site.culvert("migrate")
        site.culvert("assets", "import", "assets.csv", "--crs", "EPSG:4326")
        self.console = Console(site, "all")
        self._fill()
        self._trips = site.sql(TRIPS_OF_THE_WORST_DISTRICT)
        Random(seed).shuffle(self._trips)
        seconds = time.monotonic() - started_at
        print(f"{size}: filled in {seconds:.0f} s", file=sys.stderr)

    def _fill(self) -> None:
        site, fleet = self.site, self.fleet
        Mosquitto(site).await_subscriber().deliver(traffic.packets(fleet.history()))
        for stage, topic in [
            ("normaliser", "raw"),
            ("alerts", "readings"),
            ("postgis-sink", "readings"),
            ("postgis-sink", "alerts"),
        ]:
            await_committed(
                kafka.BROKERS, f"{site.name}.{stage}", f"{site.name}.{topic}"
            )
        site.expect("SELECT count(*) FROM culvert.observations", (fleet.readings,))
        site.expect("SELECT count(*) FROM culvert.rejects", (fleet.rejects,))
        # The sink would wait a minute.
        site.sql("DO $$ BEGIN WHILE culvert.settle_hour('0') LOOP END LOOP; END $$")
        for sql in (ACKNOWLEDGE, "VACUUM ANALYZE"):
            site.sql(sql)

    def names(self, turn: int) -> dict[str, object]:
        """What a probe may mention: on each turn, another asset that has an alarm."""
        trip = self._trips[turn % len(self._trips)]
        asset, device, district, episode, alarm, lon, lat = trip
        # Kept inside the city, so that the window is full.
        room = self.fleet.width_deg - WINDOW_DEG
        west = 10 + min(max(lon - 10 - WINDOW_DEG / 2, 0), room)
        south = 53 + min(max(lat - 53 - WINDOW_DEG / 2, 0), room)
        year_ago = datetime.now(UTC) - timedelta(days=365)
        return {
            "sensors": self.fleet.size.sensors,
            "turns": self.fleet.size.turns,
            "asset": asset,
            "device": device,
            "district": district,
            "episode": episode,
            "alarm": alarm,
            "bbox": f"{west},{south},{west + WINDOW_DEG},{south + WINDOW_DEG}",
            "cell": self.fleet.width_deg / 16,
            "last_page": len(self.fleet.registered) - 100,
            "year_ago": f"{year_ago:%Y-%m-%dT%H:%M:%SZ}",
        }
