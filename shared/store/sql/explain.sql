-- All that the database knows of the sensor $1, under any spelling of its DevEUI, or else of
-- the device that was last put in the asset $1.
SELECT jsonb_strip_nulls(jsonb_build_object(
    'last_row', (
        SELECT to_jsonb(o) - 'geom' || jsonb_build_object('profile', l.profile, 'district', l.district)
        FROM culvert.latest l JOIN culvert.observations o USING (sensor_id, observed_at)
        WHERE l.device_id = device.id ORDER BY l.observed_at DESC LIMIT 1),
    'last_received_at', (SELECT max(received_at) FROM culvert.latest WHERE device_id = device.id),
    'installation', (
        SELECT to_jsonb(p) - '{geom,is_implicit}'::text[] FROM culvert.placements p
        WHERE device_id = device.id ORDER BY installed_at DESC LIMIT 1),
    'alarms', (
        SELECT jsonb_agg(a) FROM (
            SELECT id, kind, state, raised_at, cleared_at FROM gis.active_alarms
            WHERE culvert.device_id(sensor_id) = device.id ORDER BY raised_at DESC LIMIT 20) a),
    -- A message that was set aside has no sensor id, so this is a search.
    'rejects', (
        SELECT jsonb_agg(r) FROM (
            SELECT received_at, mqtt_topic, route, reason, encode(substr(payload, 1, 300), 'escape') AS payload
            FROM culvert.rejects
            WHERE NOT resolved AND (strpos('/' || lower(mqtt_topic) || '/', '/' || lower($1) || '/') > 0
                                    OR strpos('/' || lower(mqtt_topic) || '/', '/' || lower(device.id) || '/') > 0
                                    OR position(convert_to('"' || $1 || '"', 'UTF8') IN payload) > 0)
            ORDER BY received_at DESC LIMIT 5) r)))
FROM (SELECT coalesce(
    (SELECT device_id FROM culvert.latest WHERE device_id = culvert.device_id($1) LIMIT 1),
    (SELECT device_id FROM culvert.installations WHERE asset_id = $1 ORDER BY installed_at DESC LIMIT 1),
    culvert.device_id($1) COLLATE "C")) device (id)
