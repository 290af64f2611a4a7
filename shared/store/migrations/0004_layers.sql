-- Functions in a view run with the reader's rights, so none of these reads a table.

CREATE FUNCTION culvert.number(value jsonb) RETURNS double precision IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN jsonb_typeof(value) = 'number' THEN value::double precision END;

CREATE FUNCTION culvert.flag(value jsonb) RETURNS integer IMMUTABLE PARALLEL SAFE
RETURN CASE value WHEN 'false' THEN 0 WHEN 'true' THEN 1 WHEN '0' THEN 0 WHEN '1' THEN 1 END;

CREATE FUNCTION culvert.microseconds(moment timestamptz) RETURNS double precision STABLE PARALLEL SAFE
RETURN round(date_part('epoch', moment) * 1e6);

-- Under an open cover the sensor is not looking at the water.
CREATE FUNCTION culvert.water_mm(metrics jsonb, height_mm double precision)
RETURNS double precision IMMUTABLE PARALLEL SAFE
RETURN coalesce(
    culvert.number(metrics -> 'water_mm'),
    CASE WHEN height_mm IS NOT NULL AND culvert.flag(metrics -> 'cover_open') IS DISTINCT FROM 1
         THEN height_mm - culvert.number(metrics -> 'distance_mm') END);

CREATE FUNCTION culvert.feature_id(name text, moment timestamptz) RETURNS bigint STABLE PARALLEL SAFE
RETURN greatest(hashtextextended(name, culvert.microseconds(moment)::bigint) & 9223372036854775807, 1);

-- A cleared episode waits to be acknowledged, unless its kind heals by itself.
CREATE FUNCTION culvert.is_active(kind text, cleared_at timestamptz, acknowledged_at timestamptz)
RETURNS boolean IMMUTABLE PARALLEL SAFE
RETURN cleared_at IS NULL OR acknowledged_at IS NULL AND kind NOT IN (
    'sensor_silent', 'district_silent', 'pipeline_blind', 'weak_signal', 'battery_low', 'battery_decay');

CREATE INDEX ON culvert.assets (culvert.device_id(asset_id));
CREATE INDEX ON culvert.alerts (culvert.device_id(sensor_id), raised_at);
CREATE INDEX ON culvert.alerts (culvert.device_id(sensor_id)) WHERE culvert.is_active(kind, cleared_at, acknowledged_at);
CREATE INDEX ON culvert.alerts (raised_at);
CREATE INDEX ON culvert.alerts ((id::text));
CREATE INDEX ON culvert.actions (asset_id, ends_at) WHERE kind = 'maintenance';
CREATE INDEX ON culvert.actions (district, ends_at) WHERE kind = 'maintenance';
-- The layers show ids in the default collation, and a filter on those cannot use an index in "C".
CREATE INDEX ON culvert.assets (asset_id COLLATE "default");
CREATE INDEX ON culvert.latest (sensor_id COLLATE "default");

-- Each arm of the union is a bare table, so that a join can reach its indexes from either side.
CREATE VIEW culvert.placements AS
SELECT p.device_id, a.asset_id, p.installed_at, least(p.removed_at, a.retired_at) AS removed_at,
       p.height_mm, coalesce(p.depth_mm, a.depth_mm) AS depth_mm, p.rezeroed_at, p.thresholds, p.is_implicit,
       a.name, a.district, a.lon, a.lat, a.geom
FROM (
    SELECT device_id, asset_id, installed_at, removed_at, height_mm, depth_mm, rezeroed_at, thresholds, false AS is_implicit
    FROM culvert.installations
    UNION ALL
    SELECT culvert.device_id(asset_id), asset_id, timestamptz '-infinity', timestamptz 'infinity',
           NULL::double precision, NULL::double precision, NULL::timestamptz, jsonb '{}', true
    FROM culvert.assets) p
JOIN culvert.assets a ON a.asset_id = p.asset_id
WHERE (a.retired_at IS NULL OR p.installed_at < a.retired_at)
  AND NOT EXISTS (SELECT FROM culvert.devices d WHERE p.is_implicit AND d.device_id = p.device_id);
COMMENT ON VIEW culvert.placements IS 'Which device was in which asset, from installed_at until just before removed_at';

CREATE VIEW culvert.unassigned AS
SELECT l.sensor_id, l.first_seen_at, l.observed_at AS last_seen_at, l.district, l.metrics
FROM culvert.latest l
WHERE NOT EXISTS (
    SELECT FROM culvert.placements p
    WHERE p.device_id = l.device_id AND p.installed_at <= now() AND p.removed_at > least(now(), l.observed_at));
COMMENT ON VIEW culvert.unassigned IS 'Sensors that are in no asset now, except retired ones that have stayed quiet';

CREATE SCHEMA gis;

-- [when it was measured, value], so that max() picks the newest. Null if it was measured before `since`.
CREATE FUNCTION culvert.dated(value double precision, older_time jsonb, newest_time double precision, since double precision)
RETURNS double precision[] IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN value IS NOT NULL AND coalesce(older_time::double precision, newest_time) >= since
            THEN ARRAY[coalesce(older_time::double precision, newest_time), value] END;

CREATE VIEW gis.asset_status AS
SELECT a.key AS id, a.asset_id COLLATE "default" AS asset_id, a.name, a.district,
       CASE WHEN s.has_alarm THEN 'alarm'
            WHEN s.has_silence OR s.is_overdue AND s.was_ever_heard THEN 'silent'
            WHEN s.last_seen_at IS NULL THEN 'no_data'
            WHEN s.needs_attention THEN 'attention'
            ELSE 'ok' END AS state,
       s.alarm_count::integer AS alarm_count, s.alarm_kinds, s.sensor_id COLLATE "default" AS sensor_id,
       s.last_seen_at, round(date_part('epoch', now() - s.last_seen_at)) AS age_s,
       s.cover_open[2]::integer AS cover_open, s.tilt_deg[2] AS tilt_deg,
       s.water[3] AS water_mm, s.water[4] - s.water[3] AS freeboard_mm, s.distance_mm[2] AS distance_mm,
       s.battery_v[2] AS battery_v, s.battery_pct[2] AS battery_pct, s.temp_c[2] AS temp_c, s.rssi_dbm[2] AS rssi_dbm,
       a.lat AS latitude, a.lon AS longitude, a.geom
FROM culvert.assets a
-- One pass for each asset keeps the cost of a map window under the threshold for JIT.
LEFT JOIN LATERAL (
    SELECT max(l.observed_at) FILTER (WHERE l.observed_at >= p.installed_at) AS last_seen_at,
           string_agg(DISTINCT coalesce(l.sensor_id, p.device_id), ', ')
               FILTER (WHERE p.is_current AND (l.sensor_id IS NOT NULL OR NOT p.is_implicit)) AS sensor_id,
           bool_or(l.sensor_id IS NOT NULL) AS was_ever_heard,
           -- A device may have been heard since under another spelling of its DevEUI.
           bool_or(p.is_current AND (l.sensor_id IS NOT NULL OR NOT p.is_implicit)
                   AND coalesce(l.observed_at, p.installed_at) < p.due_since
                   AND (SELECT max(x.observed_at) >= p.due_since FROM culvert.latest x
                        WHERE x.device_id = p.device_id) IS NOT TRUE) AS is_overdue,
           max(culvert.dated(l.cover_open, l.times -> 'cover_open', l.time, p.since)) AS cover_open,
           max(culvert.dated(l.tilt_deg, l.times -> 'tilt_deg', l.time, p.since)) AS tilt_deg,
           max(culvert.dated(l.distance_mm, l.times -> 'distance_mm', l.time, p.since)) AS distance_mm,
           max(culvert.dated(l.battery_v, l.times -> 'battery_v', l.time, p.since)) AS battery_v,
           max(culvert.dated(l.battery_pct, l.times -> 'battery_pct', l.time, p.since)) AS battery_pct,
           max(culvert.dated(l.temp_c, l.times -> 'temp_c', l.time, p.since)) AS temp_c,
           max(culvert.dated(l.rssi_dbm, l.times -> 'rssi_dbm', l.time, p.since)) AS rssi_dbm,
           -- [time, whether it was reported as such, water, depth of the chamber]
           max(greatest(
               CASE WHEN l.water_mm IS NOT NULL AND l.water_time >= p.since
                    THEN ARRAY[l.water_time, 1, l.water_mm, p.depth_mm] END,
               CASE WHEN p.height_mm + l.distance_mm IS NOT NULL AND l.distance_time >= p.since
                     AND (l.cover_open = 1 AND l.cover_time = l.distance_time) IS NOT TRUE
                    THEN ARRAY[l.distance_time, 0, p.height_mm - l.distance_mm, p.depth_mm] END)) AS water,
           count(DISTINCT e.key) FILTER (WHERE e.counts) AS alarm_count,
           string_agg(DISTINCT e.kind, ', ') FILTER (WHERE e.counts) AS alarm_kinds,
           bool_or(e.counts AND e.cleared_at IS NULL AND NOT e.is_of_device) AS has_alarm,
           bool_or(e.kind = 'sensor_silent') AS has_silence,
           bool_or(e.counts AND (e.is_of_device OR e.kind IN ('cover_tripped', 'water_high'))) AS needs_attention
    FROM (
        SELECT device_id, installed_at, removed_at, height_mm, depth_mm,
               -- A device with the asset's own id may be no more than a place for its calibration.
               is_implicit OR device_id = culvert.device_id(asset_id) AS is_implicit,
               installed_at <= now() AND now() < removed_at AS is_current,
               culvert.microseconds(installed_at) AS since,
               now() - CASE WHEN jsonb_typeof(thresholds -> 'interval_s') = 'number'
                            THEN make_interval(secs => 3 * least((thresholds -> 'interval_s')::double precision, 1e9) + 300)
                            ELSE (SELECT silent_after FROM culvert.housekeeping) END AS due_since
        FROM culvert.placements WHERE asset_id = a.asset_id
        OFFSET 0) p
    -- OFFSET 0 has each value read from the JSON once, not wherever it is used.
    LEFT JOIN LATERAL (
        SELECT sensor_id, observed_at, metric_times AS times, culvert.microseconds(observed_at) AS time,
               culvert.flag(metrics -> 'cover_open') AS cover_open,
               culvert.number(metrics -> 'tilt_deg') AS tilt_deg,
               culvert.number(metrics -> 'water_mm') AS water_mm,
               culvert.number(metrics -> 'distance_mm') AS distance_mm,
               culvert.number(metrics -> 'battery_v') AS battery_v,
               culvert.number(metrics -> 'battery_pct') AS battery_pct,
               culvert.number(metrics -> 'temp_c') AS temp_c,
               culvert.number(metrics -> 'rssi_dbm') AS rssi_dbm,
               coalesce((metric_times -> 'cover_open')::double precision, culvert.microseconds(observed_at)) AS cover_time,
               coalesce((metric_times -> 'water_mm')::double precision, culvert.microseconds(observed_at)) AS water_time,
               coalesce((metric_times -> 'distance_mm')::double precision, culvert.microseconds(observed_at)) AS distance_time
        FROM culvert.latest WHERE p.is_current AND device_id = p.device_id
        OFFSET 0) l ON true
    -- A device takes its own troubles with it. What happened to a cover stays with the asset.
    LEFT JOIN LATERAL (
        SELECT e.key, e.kind, e.cleared_at, k.is_of_device,
               NOT EXISTS (
                   SELECT FROM culvert.actions m
                   WHERE m.kind = 'maintenance' AND (m.asset_id = a.asset_id OR m.district = coalesce(a.district, e.district))
                     AND m.starts_at <= e.raised_at AND m.ends_at > e.raised_at
                     AND m.ends_at >= coalesce(e.cleared_at, now())) AS counts
        FROM culvert.alerts e,
        LATERAL (SELECT e.kind IN ('sensor_silent', 'weak_signal', 'battery_low', 'battery_decay') AS is_of_device) k
        WHERE culvert.device_id(e.sensor_id) = p.device_id
          AND culvert.is_active(e.kind, e.cleared_at, e.acknowledged_at)
          AND e.kind NOT IN ('district_silent', 'pipeline_blind')
          AND CASE WHEN k.is_of_device THEN p.is_current
                   ELSE p.installed_at <= e.raised_at AND e.raised_at < p.removed_at END
        OFFSET 0) e ON true
) s ON true
WHERE a.retired_at IS NULL OR a.retired_at > now();

CREATE VIEW gis.alarm_history AS
SELECT e.key AS id, e.id::text AS episode_id, e.kind,
       CASE WHEN EXISTS (
                SELECT FROM culvert.actions m
                WHERE m.kind = 'maintenance' AND (m.asset_id = p.asset_id OR m.district = d.district)
                  AND m.starts_at <= e.raised_at AND m.ends_at > e.raised_at
                  AND m.ends_at >= coalesce(e.cleared_at, now())) THEN 'suppressed'
            WHEN shelf.ends_at > now() THEN 'shelved'
            WHEN e.cleared_at IS NULL AND e.acknowledged_at IS NULL THEN 'unacknowledged'
            WHEN e.cleared_at IS NULL THEN 'acknowledged'
            WHEN e.acknowledged_at IS NULL THEN 'returned'
            ELSE 'closed' END AS state,
       p.asset_id COLLATE "default" AS asset_id, p.name, d.district, e.sensor_id COLLATE "default" AS sensor_id,
       e.raised_at, e.cleared_at, e.reported_at,
       greatest(round(date_part('epoch', e.reported_at - e.raised_at)), 0) AS late_s,
       e.acknowledged_at, e.acknowledged_by, CASE WHEN shelf.ends_at > now() THEN shelf.ends_at END AS shelved_until,
       coalesce(p.lat, reported.lat) AS latitude, coalesce(p.lon, reported.lon) AS longitude,
       coalesce(p.geom, reported.geom)::geometry(Point, :srid) AS geom
FROM culvert.alerts e
LEFT JOIN culvert.placements p
    ON p.device_id = culvert.device_id(e.sensor_id) AND p.installed_at <= e.raised_at AND e.raised_at < p.removed_at
   AND e.kind NOT IN ('district_silent', 'pipeline_blind')
CROSS JOIN LATERAL (SELECT coalesce(p.district, e.district) AS district) d
LEFT JOIN LATERAL (
    SELECT s.ends_at FROM culvert.actions s WHERE s.episode_id = e.id AND s.kind = 'shelve'
    ORDER BY s.taken_at DESC, s.id DESC LIMIT 1) shelf ON true
-- Where the sensor is now must not show under the district that it has left.
LEFT JOIN LATERAL (
    SELECT l.lat, l.lon, l.geom FROM culvert.latest l
    WHERE l.sensor_id = e.sensor_id AND p.asset_id IS NULL AND e.kind NOT IN ('district_silent', 'pipeline_blind')
      AND (l.positioned_at <= e.raised_at OR (l.district = e.district) IS NOT FALSE AND NOT EXISTS (
           SELECT FROM culvert.installations i
           WHERE i.device_id = l.device_id AND i.removed_at > e.raised_at AND i.installed_at <= l.positioned_at))
    LIMIT 1) reported ON true;

CREATE VIEW gis.active_alarms AS
SELECT * FROM gis.alarm_history WHERE culvert.is_active(kind, cleared_at, acknowledged_at) AND state <> 'suppressed';

-- Both arms start from culvert.latest, where a filter on sensor_id has an index.
CREATE VIEW gis.observations AS
SELECT culvert.feature_id(sensor_id, observed_at) AS id, asset_id, district, sensor_id, observed_at, received_at,
       culvert.flag(metrics -> 'cover_open') AS cover_open,
       culvert.number(metrics -> 'tilt_deg') AS tilt_deg,
       culvert.water_mm(metrics, height_mm) AS water_mm,
       depth_mm - culvert.water_mm(metrics, height_mm) AS freeboard_mm,
       culvert.number(metrics -> 'distance_mm') AS distance_mm,
       culvert.number(metrics -> 'battery_v') AS battery_v,
       culvert.number(metrics -> 'battery_pct') AS battery_pct,
       culvert.number(metrics -> 'temp_c') AS temp_c,
       culvert.number(metrics -> 'rssi_dbm') AS rssi_dbm,
       lat AS latitude, lon AS longitude, geom
FROM (
    SELECT p.asset_id COLLATE "default" AS asset_id, p.district, l.sensor_id COLLATE "default" AS sensor_id,
           o.observed_at, o.received_at, o.metrics, p.height_mm, p.depth_mm, p.lat, p.lon, p.geom
    FROM culvert.placements p
    JOIN culvert.latest l ON l.device_id = p.device_id
    JOIN culvert.observations o
        ON o.sensor_id = l.sensor_id AND o.observed_at >= p.installed_at AND o.observed_at < p.removed_at
    UNION ALL
    SELECT NULL, NULL, l.sensor_id COLLATE "default", o.observed_at, o.received_at, o.metrics, NULL, NULL, o.lat, o.lon, o.geom
    FROM culvert.latest l
    CROSS JOIN LATERAL (
        SELECT coalesce(range_agg(tstzrange(p.installed_at, p.removed_at)), '{}') AS times
        FROM culvert.placements p WHERE p.device_id = l.device_id) placed
    JOIN culvert.observations o ON o.sensor_id = l.sensor_id
    -- The first condition spares reading the history of sensors that never report a position.
    WHERE l.is_positioned AND o.geom IS NOT NULL AND NOT placed.times @> o.observed_at
) positioned;

-- Reads culvert.rollups, not culvert.hourly, to see all of an hour's metrics at once.
CREATE VIEW gis.hourly_values AS
SELECT culvert.feature_id(l.sensor_id || E'\n' || m.key, greatest(h.hour, p.installed_at)) AS id,
       p.asset_id COLLATE "default" AS asset_id, p.district, l.sensor_id COLLATE "default" AS sensor_id,
       h.hour, m.key AS metric, (m.value -> 0)::double precision AS min, (m.value -> 1)::double precision AS max,
       culvert.mean((m.value -> 2)::numeric, (m.value -> 3)::numeric) AS mean, (m.value -> 3)::integer AS count,
       p.lat AS latitude, p.lon AS longitude, p.geom
FROM culvert.placements p
JOIN culvert.latest l ON l.device_id = p.device_id
CROSS JOIN LATERAL (
    SELECT r.hour, r.metrics FROM culvert.rollups r
    WHERE r.sensor_id = l.sensor_id AND r.hour >= p.installed_at AND r.hour <= p.removed_at - interval '1 hour'
      AND r.hour <> ALL (ARRAY(SELECT hour FROM culvert.unsettled_hours))
    UNION ALL
    -- Unsettled hours, and the two that the placement may cover in part, come from the raw rows.
    SELECT raw.hour, sums.metrics
    FROM (
        SELECT DISTINCT unnest(ARRAY(SELECT hour FROM culvert.unsettled_hours)
            || nullif(date_trunc('hour', p.installed_at, 'UTC'), p.installed_at)
            || nullif(date_trunc('hour', p.removed_at, 'UTC'), p.removed_at)) AS hour) raw,
    LATERAL (
        SELECT jsonb_object_agg(key, summary) AS metrics
        FROM (
            SELECT v.key, jsonb_build_array(min(v.value::numeric), max(v.value::numeric), sum(v.value::numeric), count(*)) AS summary
            FROM culvert.observations o, jsonb_each(o.metrics) v
            WHERE o.sensor_id = l.sensor_id AND o.observed_at >= greatest(raw.hour, p.installed_at)
              AND o.observed_at < least(raw.hour + interval '1 hour', p.removed_at) AND jsonb_typeof(v.value) = 'number'
            GROUP BY v.key) by_metric) sums
    WHERE raw.hour < p.removed_at AND raw.hour + interval '1 hour' > p.installed_at
) h
CROSS JOIN LATERAL jsonb_each(
    CASE WHEN p.height_mm IS NULL OR h.metrics ? 'water_mm' OR NOT h.metrics ? 'distance_mm' THEN h.metrics
         ELSE h.metrics || jsonb_build_object('water_mm', jsonb_build_array(
             p.height_mm::numeric - (h.metrics -> 'distance_mm' -> 1)::numeric,
             p.height_mm::numeric - (h.metrics -> 'distance_mm' -> 0)::numeric,
             p.height_mm::numeric * (h.metrics -> 'distance_mm' -> 3)::numeric - (h.metrics -> 'distance_mm' -> 2)::numeric,
             h.metrics -> 'distance_mm' -> 3)) END) m;

CREATE VIEW gis.maintenance_due AS
SELECT e.key AS id, p.asset_id COLLATE "default" AS asset_id, p.name, coalesce(p.district, e.district) AS district,
       e.sensor_id COLLATE "default" AS sensor_id, e.kind, e.raised_at, e.days_left,
       culvert.number(l.metrics -> 'battery_v') AS battery_v, culvert.number(l.metrics -> 'battery_pct') AS battery_pct,
       coalesce(p.lat, l.lat) AS latitude, coalesce(p.lon, l.lon) AS longitude,
       coalesce(p.geom, l.geom)::geometry(Point, :srid) AS geom
FROM (
    SELECT DISTINCT ON (device_id) culvert.device_id(sensor_id) AS device_id, key, sensor_id, district, kind, raised_at,
           CASE WHEN estimate IS NOT NULL
                THEN least(greatest(estimate - (culvert.microseconds(now()) - as_of) / 86400e6, 0), 36500)::integer
                WHEN kind = 'battery_low' THEN 0 END AS days_left
    FROM culvert.alerts,
    LATERAL (SELECT culvert.number(evidence -> 'days_left') AS estimate,
                    coalesce(culvert.number(evidence -> 'as_of'), culvert.microseconds(raised_at)) AS as_of) forecast
    WHERE cleared_at IS NULL AND kind IN ('battery_decay', 'battery_low')
    ORDER BY device_id, estimate IS NULL, days_left, key) e
LEFT JOIN culvert.placements p ON p.device_id = e.device_id AND p.installed_at <= now() AND now() < p.removed_at
LEFT JOIN culvert.latest l ON l.sensor_id = e.sensor_id
-- Nobody need visit a retired device.
WHERE p.asset_id IS NOT NULL OR NOT EXISTS (
    SELECT FROM culvert.placements ended
    WHERE ended.device_id = e.device_id AND ended.removed_at <= now()
      AND ended.removed_at > coalesce(l.observed_at, e.raised_at))
ORDER BY e.days_left, e.key;

CREATE SCHEMA gis_district;

-- Going through pg_roles passes over a role that has been dropped.
CREATE VIEW culvert.readable_districts AS
SELECT d.district FROM culvert.district_readers d JOIN pg_roles r ON r.rolname = d.role
WHERE pg_has_role(r.oid, 'MEMBER');

DO $$
DECLARE
    layer name;
BEGIN
    FOR layer IN SELECT viewname FROM pg_views WHERE schemaname = 'gis' AND viewname <> 'asset_status' LOOP
        EXECUTE format($view$
            CREATE VIEW gis_district.%1$I WITH (security_barrier) AS
            SELECT * FROM gis.%1$I WHERE district = ANY (ARRAY(TABLE culvert.readable_districts))
        $view$, layer);
    END LOOP;
END $$;

-- No filter on a geometry may pass a barrier. So this one stands before the states are worked out,
-- and a map's window pays only for its own.
CREATE VIEW culvert.readable_assets WITH (security_barrier) AS
SELECT id, asset_id, name, district, latitude, longitude, geom FROM gis.asset_status
WHERE district = ANY (ARRAY(TABLE culvert.readable_districts));

CREATE VIEW gis_district.asset_status AS
SELECT a.id, a.asset_id, a.name, a.district, s.state, s.alarm_count, s.alarm_kinds, s.sensor_id, s.last_seen_at, s.age_s,
       s.cover_open, s.tilt_deg, s.water_mm, s.freeboard_mm, s.distance_mm, s.battery_v, s.battery_pct, s.temp_c, s.rssi_dbm,
       a.latitude, a.longitude, a.geom
FROM culvert.readable_assets a
-- OFFSET 0 keeps the reader's filters out, so that they see only the assets that have passed.
CROSS JOIN LATERAL (SELECT * FROM gis.asset_status WHERE id = a.id OFFSET 0) s;
