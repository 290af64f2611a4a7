-- The table that $1 names, as `UserTable` reads it.
SELECT json_build_object(
    'name', format('%s.%I', c.relnamespace::regnamespace, c.relname),
    -- A foreign key, from either side, has triggers too.
    'is_order_sensitive', c.relhastriggers OR EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid = c.oid)
        OR (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion)) > 1,
    'is_publishable', c.relpersistence = 'p'
        AND (c.relkind = 'p' OR c.relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)),
    'columns', json_agg(json_build_object(
        'name', a.attname, 'quoted', quote_ident(a.attname), 'sql_type', format_type(a.atttypid, a.atttypmod),
        'base_type', base.typname, 'base_oid', base.oid::bigint,
        'shape', substring(base.spatial FROM '\((\w+)'), 'srid', substring(base.spatial FROM ',(\d+)\)$')::integer,
        'is_required', a.attnotnull AND NOT a.atthasdef AND a.attidentity = '',
        'is_generated', a.attgenerated <> '',
        'is_in_identity', (c.relreplident = 'f' OR EXISTS (
            SELECT FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey) AND i.indimmediate
                AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))
            AND NOT EXISTS (SELECT FROM pg_partition_tree(c.oid) p JOIN pg_class l ON l.oid = p.relid
                            WHERE p.isleaf AND l.relreplident NOT IN ('f', c.relreplident))
    ) ORDER BY a.attnum))
FROM pg_class c
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
CROSS JOIN LATERAL (
    WITH RECURSIVE under (oid, typmod) AS (
        SELECT a.atttypid, a.atttypmod
        UNION ALL
        SELECT typbasetype, typtypmod FROM under JOIN pg_type USING (oid) WHERE typtype = 'd')
    SELECT oid, typname, CASE WHEN typname IN ('geometry', 'geography') THEN format_type(oid, typmod) END AS spatial
    FROM under JOIN pg_type USING (oid) WHERE typtype <> 'd') base
-- A role called culvert has Culvert's own schema first on its path, where `assets` is not the user's.
WHERE c.oid = coalesce((
    SELECT own.oid FROM unnest(current_schemas(false)) WITH ORDINALITY AS path (schema, place)
    JOIN pg_namespace n ON n.nspname = path.schema
    JOIN pg_class own ON own.relnamespace = n.oid AND ARRAY[own.relname::text] = parse_ident($1)
    WHERE path.schema <> 'culvert' ORDER BY place LIMIT 1), to_regclass($1))
GROUP BY c.oid, c.relnamespace, c.relname
