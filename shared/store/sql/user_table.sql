-- The table that $1 names, as `UserTable` reads it.
SELECT json_build_object(
    'name', format('%s.%I', c.relnamespace::regnamespace, c.relname),
    'is_linked', EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND c.oid IN (conrelid, confrelid)),
    'columns', coalesce(json_agg(json_build_object(
        'name', a.attname, 'quoted', quote_ident(a.attname), 'sql_type', format_type(a.atttypid, a.atttypmod),
        'base_type', base.typname,
        'srid', CASE WHEN base.typname IN ('geometry', 'geography')
                     THEN substring(format_type(a.atttypid, a.atttypmod) FROM ',(\d+)\)$')::integer END,
        'is_required', a.attnotnull AND NOT a.atthasdef AND a.attidentity = '',
        'is_generated', a.attgenerated <> '',
        'is_in_identity', c.relreplident = 'f' OR EXISTS (
            SELECT FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey) AND i.indimmediate
                AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END)
    ) ORDER BY a.attnum), '[]'))
FROM pg_class c
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_type t ON t.oid = a.atttypid
JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
WHERE c.oid = to_regclass($1)
GROUP BY c.oid, c.relnamespace, c.relname
