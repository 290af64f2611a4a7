-- Runs after access.sql on every `culvert migrate`. Both tables are shared with the database's
-- other users, so it only ever adds rows.

DO $qgis$
DECLARE
    reader name;
BEGIN
    IF to_regclass('public.layer_styles') IS NULL THEN
        CREATE TABLE public.layer_styles (
            id                serial PRIMARY KEY,
            f_table_catalog   varchar,
            f_table_schema    varchar,
            f_table_name      varchar,
            f_geometry_column varchar,
            stylename         text,
            styleqml          xml,
            stylesld          xml,
            useasdefault      boolean,
            description       text,
            owner             varchar(63) DEFAULT current_user,
            ui                xml,
            update_time       timestamp DEFAULT current_timestamp,
            type              varchar
        );
    END IF;

    INSERT INTO public.layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column,
                                     stylename, styleqml, useasdefault, description)
    SELECT current_database(), layer_schema, 'asset_status', 'geom',
           'culvert', XMLPARSE(DOCUMENT :style), held.has_default IS NOT TRUE, 'Assets by state'
    FROM unnest(ARRAY['gis', 'gis_district']) layer_schema,
    LATERAL (
        SELECT bool_or(useasdefault) AS has_default, bool_or(stylename = 'culvert') AS has_ours
        FROM public.layer_styles
        WHERE f_table_catalog = current_database() AND f_table_schema = layer_schema AND f_table_name = 'asset_status') held
    WHERE held.has_ours IS NOT TRUE;

    FOR reader IN
        SELECT rolname FROM pg_roles WHERE rolname IN ('culvert_reader', 'culvert_district_reader')
           AND has_table_privilege('public.layer_styles', 'SELECT WITH GRANT OPTION')
    LOOP
        EXECUTE format('GRANT SELECT ON public.layer_styles TO %I', reader);
    END LOOP;
-- The second is a server built without XML.
EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN
    NULL;
END $qgis$;

DO $geoserver$
DECLARE
    reader name;
BEGIN
    IF to_regclass('public.gt_pk_metadata') IS NULL THEN
        CREATE TABLE public.gt_pk_metadata (
            table_schema  varchar(32) NOT NULL,
            table_name    varchar(32) NOT NULL,
            pk_column     varchar(32) NOT NULL,
            pk_column_idx integer,
            pk_policy     varchar(32),
            pk_sequence   varchar(64),
            PRIMARY KEY (table_schema, table_name, pk_column)
        );
    END IF;

    INSERT INTO public.gt_pk_metadata (table_schema, table_name, pk_column, pk_column_idx, pk_policy)
    SELECT v.schemaname, v.viewname, 'id', 1, 'assigned'
    FROM pg_views v
    WHERE v.schemaname IN ('gis', 'gis_district')
      AND v.viewname IN ('asset_status', 'active_alarms', 'alarm_history', 'observations', 'hourly_values', 'maintenance_due')
      AND NOT EXISTS (SELECT FROM public.gt_pk_metadata m WHERE m.table_schema = v.schemaname AND m.table_name = v.viewname);

    FOR reader IN
        SELECT rolname FROM pg_roles WHERE rolname IN ('culvert_reader', 'culvert_district_reader')
           AND has_table_privilege('public.gt_pk_metadata', 'SELECT WITH GRANT OPTION')
    LOOP
        EXECUTE format('GRANT SELECT ON public.gt_pk_metadata TO %I', reader);
    END LOOP;
EXCEPTION WHEN insufficient_privilege THEN
    NULL;
END $geoserver$;
