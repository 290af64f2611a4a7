-- Runs on every `culvert migrate`, and does as much as the current role may.

DO $$
DECLARE
    wanted name;
BEGIN
    FOREACH wanted IN ARRAY ARRAY['culvert_writer', 'culvert_reader', 'culvert_district_reader'] LOOP
        CONTINUE WHEN to_regrole(wanted) IS NOT NULL;
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', wanted);
        -- Roles belong to the cluster, so another database may be making the same one.
        EXCEPTION WHEN insufficient_privilege OR duplicate_object OR unique_violation THEN
            NULL;
        END;
    END LOOP;
END $$;

DO $$
DECLARE
    -- What the layers call, in case this database takes EXECUTE away from PUBLIC.
    helpers constant text := 'culvert.device_id, culvert.number, culvert.flag, culvert.microseconds, '
                             'culvert.water_mm, culvert.feature_id, culvert.is_active, culvert.dated, culvert.mean';
    roles constant name[] := ARRAY(SELECT rolname FROM pg_roles WHERE rolname LIKE 'culvert%');
    relation record;
BEGIN
    IF NOT (SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = 'gis') THEN
        RETURN;
    END IF;

    IF 'culvert_writer' = ANY (roles) THEN
        GRANT USAGE ON SCHEMA culvert, gis TO culvert_writer;
        -- Partitions are reached through their parent.
        FOR relation IN
            SELECT oid::regclass AS name, relkind = 'v' OR relname IN ('district_readers', 'migrations') AS is_read_only
            FROM pg_class
            WHERE relnamespace = 'culvert'::regnamespace AND relkind IN ('r', 'p', 'v') AND NOT relispartition
        LOOP
            EXECUTE format('GRANT %s ON %s TO culvert_writer',
                           CASE WHEN relation.is_read_only THEN 'SELECT' ELSE 'SELECT, INSERT, UPDATE, DELETE' END,
                           relation.name);
        END LOOP;
        GRANT USAGE, SELECT ON ALL SEQUENCES IN SCHEMA culvert TO culvert_writer;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA culvert TO culvert_writer;
        GRANT SELECT ON ALL TABLES IN SCHEMA gis TO culvert_writer;
    END IF;

    IF 'culvert_reader' = ANY (roles) THEN
        GRANT USAGE ON SCHEMA culvert, gis TO culvert_reader;
        GRANT SELECT ON ALL TABLES IN SCHEMA gis TO culvert_reader;
        GRANT SELECT ON culvert.readings, culvert.hourly, culvert.daily, culvert.unassigned TO culvert_reader;
        EXECUTE format('GRANT EXECUTE ON FUNCTION culvert.buckets, %s TO culvert_reader', helpers);
    END IF;

    IF 'culvert_district_reader' = ANY (roles) THEN
        GRANT USAGE ON SCHEMA gis_district TO culvert_district_reader;
        GRANT SELECT ON ALL TABLES IN SCHEMA gis_district TO culvert_district_reader;
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO culvert_district_reader', helpers);
    END IF;
END $$;
