-- :srid stands for gis.srid. Every table has a primary key: that is how a finished restore is known.

CREATE TABLE culvert.observations (
    sensor_id   text COLLATE "C" NOT NULL,
    observed_at timestamptz NOT NULL,
    received_at timestamptz NOT NULL,
    time_source text NOT NULL,
    metrics     jsonb NOT NULL,
    flags       jsonb,
    lon         double precision,
    lat         double precision,
    geom        geometry(Point, :srid),
    PRIMARY KEY (sensor_id, observed_at)
);
COMMENT ON COLUMN culvert.observations.received_at IS 'When the newest message that changed the row reached ingress';
COMMENT ON COLUMN culvert.observations.flags IS 'Why a field of the message is not among the metrics';
COMMENT ON COLUMN culvert.observations.geom IS 'The position that the sensor reported';

CREATE VIEW culvert.readings AS
SELECT o.observed_at AS time, o.sensor_id AS device_id, m.key AS metric, m.value::double precision AS value
FROM culvert.observations o, jsonb_each(o.metrics) m
WHERE jsonb_typeof(m.value) = 'number';

-- Rewritten with every batch, so its pages leave room for updates in place.
CREATE TABLE culvert.latest (
    sensor_id     text COLLATE "C" PRIMARY KEY,
    observed_at   timestamptz NOT NULL,
    received_at   timestamptz NOT NULL,
    district      text,
    metrics       jsonb NOT NULL,
    metric_times  jsonb,
    positioned_at timestamptz,
    lon           double precision,
    lat           double precision,
    geom          geometry(Point, :srid)
) WITH (fillfactor = 40);
COMMENT ON COLUMN culvert.latest.metrics IS 'The newest value of each metric';
COMMENT ON COLUMN culvert.latest.metric_times IS 'For values older than observed_at, their times in microseconds since 1970';

CREATE TABLE culvert.alerts (
    id              uuid PRIMARY KEY,
    revision        bigint NOT NULL,
    kind            text NOT NULL,
    sensor_id       text COLLATE "C" NOT NULL,
    district        text,
    raised_at       timestamptz NOT NULL,
    cleared_at      timestamptz,
    acknowledged_at timestamptz,
    reported_at     timestamptz NOT NULL,
    evidence        jsonb NOT NULL
);
CREATE INDEX ON culvert.alerts (sensor_id, raised_at);
COMMENT ON COLUMN culvert.alerts.reported_at IS 'When the triggering message reached ingress';

CREATE TABLE culvert.rejects (
    received_at  timestamptz NOT NULL,
    ingress      text NOT NULL,
    part         text NOT NULL,
    mqtt_topic   text NOT NULL,
    route        text NOT NULL,
    code         text NOT NULL,
    reason       text NOT NULL,
    payload      bytea NOT NULL,
    payload_size bigint NOT NULL,
    resolved     boolean NOT NULL,
    PRIMARY KEY (received_at, ingress, part)
);

-- Written in the same transaction as the rows, so a backup holds its own place in the log.
CREATE TABLE culvert.offsets (
    topic       text NOT NULL,
    partition   integer NOT NULL,
    topic_id    uuid NOT NULL,
    next_offset bigint NOT NULL,
    PRIMARY KEY (topic, partition)
);
