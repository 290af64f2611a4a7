"""What the optional stages are given to do."""

TABLE_SINK, OUTBOUND, SENSORTHINGS = "table-sink", "outbound", "sensorthings-sink"

# The fake server is Python, and holds an object in memory for each metric of each reading.
MOST_SENSORTHINGS_READINGS = 50_000

# A killed ingress makes the broker send again, so the key is the device's, not the receipt time.
# `arrivals` has no key, which lets an insert that table-sink repeats be seen.
TABLES = """
    CREATE TABLE samples (
        place bigint GENERATED ALWAYS AS IDENTITY,
        sample integer PRIMARY KEY,
        sensor text NOT NULL,
        observed_at timestamptz NOT NULL,
        water_mm integer NOT NULL);
    CREATE TABLE arrivals (sample integer)"""

CONFIG = """
[tables.samples]
filter = "city/manholes/{district}/{asset_id}/telemetry"
table = "samples"
key = ["sample"]
columns = { sample = "$.sample", sensor = "{asset_id}", observed_at = "$.ts", water_mm = "$.water_mm" }

[tables.arrivals]
filter = "city/manholes/{district}/{asset_id}/telemetry"
table = "arrivals"
columns = { sample = "$.sample" }

[outbound.samples]
table = "samples"
topic = "changes/{sample}"
payload = "{$id}"
"""


def optional(readings: int) -> tuple[str, ...]:
    fits = readings <= MOST_SENSORTHINGS_READINGS
    return (TABLE_SINK, OUTBOUND, SENSORTHINGS) if fits else (TABLE_SINK, OUTBOUND)
