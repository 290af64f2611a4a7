-- Runs once, as the superuser, when the database's volume is new.
\set owner_password `cat /run/secrets/db_owner_password`
\set services_password `cat /run/secrets/db_services_password`
\set grafana_password `cat /run/secrets/db_grafana_password`
\set registry_password `cat /run/secrets/db_registry_password`
\set frost_password `cat /run/secrets/db_frost_password`

-- `culvert migrate` gives these their rights. Its login may not create them.
CREATE ROLE culvert_writer;
CREATE ROLE culvert_reader;
CREATE ROLE culvert_district_reader;

CREATE ROLE city_owner LOGIN PASSWORD :'owner_password';
CREATE ROLE services LOGIN PASSWORD :'services_password' IN ROLE culvert_writer;
CREATE ROLE grafana LOGIN PASSWORD :'grafana_password' IN ROLE culvert_reader;
ALTER ROLE grafana SET statement_timeout = '30s';
ALTER ROLE grafana SET jit = off;
CREATE ROLE registry LOGIN PASSWORD :'registry_password';
CREATE ROLE frost LOGIN PASSWORD :'frost_password';

CREATE DATABASE city OWNER city_owner;
CREATE DATABASE registry OWNER registry;
CREATE DATABASE sensorthings OWNER frost;

\connect city
CREATE EXTENSION postgis;
\connect sensorthings
CREATE EXTENSION postgis;
