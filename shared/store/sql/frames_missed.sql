-- The frames that counters skipped between $1 and $2. A counter that falls has been reset.
SELECT coalesce(sum(step - 1), 0)::double precision
FROM culvert.latest l, LATERAL (
    SELECT frame - lag(frame) OVER (ORDER BY observed_at) AS step
    FROM (SELECT observed_at, culvert.number(metrics -> 'frame_count') AS frame FROM culvert.observations
          WHERE sensor_id = l.sensor_id AND observed_at < $2 AND observed_at >= coalesce(
              (SELECT max(observed_at) FROM culvert.observations WHERE sensor_id = l.sensor_id AND observed_at <= $1), $1)) o) steps
WHERE l.observed_at > $1 AND l.metrics ? 'frame_count' AND step > 1
