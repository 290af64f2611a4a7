CREATE TABLE culvert.assets (
    asset_id    text COLLATE "C" PRIMARY KEY,
    key         integer NOT NULL UNIQUE,
    revision    bigint NOT NULL,
    name        text,
    district    text,
    depth_mm    double precision,
    retired_at  timestamptz,
    attributes  jsonb NOT NULL,
    survey_epsg integer NOT NULL,
    survey_x    double precision NOT NULL,
    survey_y    double precision NOT NULL,
    lon         double precision NOT NULL,
    lat         double precision NOT NULL,
    geom        geometry(Point, :srid)
);
CREATE INDEX ON culvert.assets USING gist (geom);
CREATE INDEX ON culvert.assets (district);
CREATE INDEX ON culvert.assets (lon, lat);
COMMENT ON COLUMN culvert.assets.attributes IS 'The imported columns that Culvert has no use for';

-- A device's record holds all its installations, and replaces them together.
CREATE TABLE culvert.devices (
    device_id text COLLATE "C" PRIMARY KEY,
    revision  bigint NOT NULL
);

CREATE TABLE culvert.installations (
    device_id    text COLLATE "C" NOT NULL,
    installed_at timestamptz NOT NULL,
    removed_at   timestamptz NOT NULL,
    asset_id     text COLLATE "C" NOT NULL,
    height_mm    double precision,
    depth_mm     double precision,
    rezeroed_at  timestamptz,
    thresholds   jsonb NOT NULL,
    PRIMARY KEY (device_id, installed_at),
    CHECK (installed_at < removed_at)
);
CREATE INDEX ON culvert.installations (asset_id);
COMMENT ON COLUMN culvert.installations.installed_at IS '-infinity if it has always been there';
COMMENT ON COLUMN culvert.installations.removed_at IS 'infinity while it is there';
COMMENT ON COLUMN culvert.installations.height_mm IS 'Of the sensor above the invert';
COMMENT ON COLUMN culvert.installations.depth_mm IS 'Of the chamber, in place of the asset''s';

-- What operators have done. Episodes never overwrite it.
CREATE TABLE culvert.actions (
    id         text PRIMARY KEY,
    kind       text NOT NULL,
    taken_at   timestamptz NOT NULL,
    taken_by   text NOT NULL,
    note       text NOT NULL,
    episode_id uuid,
    asset_id   text COLLATE "C",
    district   text,
    starts_at  timestamptz,
    ends_at    timestamptz
);
CREATE INDEX ON culvert.actions (episode_id);
CREATE INDEX ON culvert.actions (ends_at) WHERE kind = 'maintenance';
COMMENT ON COLUMN culvert.actions.kind IS 'acknowledge or shelve (an episode), or maintenance (an asset or a district)';

-- Which districts a role, and its members, see through the schema gis_district.
CREATE TABLE culvert.district_readers (
    role     name NOT NULL,
    district text NOT NULL,
    PRIMARY KEY (role, district)
);
