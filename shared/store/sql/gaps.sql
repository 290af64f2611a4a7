-- What never came between $1 and $2, from every sensor or from the sensor or asset $3.
SELECT jsonb_build_object('asset_id', p.asset_id, 'sensor_id', l.sensor_id, 'after', g.after, 'before', g.before,
                          'missing', g.missing, 'by', CASE WHEN g.frames IS NULL THEN 'cadence' ELSE 'frame_counter' END)
FROM culvert.latest l
-- Its usual interval is the median of its last fifty.
CROSS JOIN LATERAL (
    SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) AS seconds, count(seconds) AS known FROM (
        SELECT date_part('epoch', lag(observed_at) OVER (ORDER BY observed_at DESC) - observed_at) AS seconds
        FROM (SELECT observed_at FROM culvert.observations WHERE sensor_id = l.sensor_id AND observed_at < $2
              ORDER BY observed_at DESC LIMIT 51) recent) steps) usual
CROSS JOIN LATERAL (
    SELECT greatest((SELECT culvert.number(thresholds -> 'interval_s') FROM culvert.installations
                     WHERE device_id = l.device_id AND installed_at < $2 ORDER BY installed_at DESC LIMIT 1), 0) AS seconds
    OFFSET 0) given
CROSS JOIN LATERAL (
    SELECT after, before, frames,
           coalesce(frames - 1, round(date_part('epoch', coalesce(before, $2) - after)
               / coalesce(nullif(given.seconds, 0), CASE WHEN usual.known >= 3 THEN usual.seconds END)
               -- The next may be on its way.
               - CASE WHEN before IS NULL THEN 1.5 ELSE 1 END)) AS missing
    FROM (
        SELECT observed_at AS after, lead(observed_at) OVER w AS before,
               -- A counter that falls has been reset, and says nothing.
               CASE WHEN lead(frame) OVER w >= frame THEN lead(frame) OVER w - frame END AS frames
        FROM (SELECT observed_at,
                     CASE WHEN jsonb_typeof(metrics -> 'frame_count') = 'number' THEN (metrics -> 'frame_count')::numeric END AS frame
              FROM culvert.observations
              WHERE sensor_id = l.sensor_id AND observed_at < $2 AND observed_at >= coalesce(
                  (SELECT max(observed_at) FROM culvert.observations WHERE sensor_id = l.sensor_id AND observed_at <= $1), $1)) o
        WINDOW w AS (ORDER BY observed_at)) steps) g
LEFT JOIN LATERAL (
    SELECT asset_id, removed_at FROM culvert.placements
    WHERE device_id = l.device_id AND installed_at <= g.after AND g.after < removed_at LIMIT 1) p ON true
WHERE g.missing >= 1 AND (g.before IS NOT NULL OR coalesce(p.removed_at >= $2, true))
  AND ($3 IS NULL OR $3 IN (l.sensor_id, p.asset_id))
  AND ($3 IS NULL OR l.sensor_id = $3 OR l.device_id IN (SELECT device_id FROM culvert.placements WHERE asset_id = $3))
ORDER BY p.asset_id, l.sensor_id, g.after
