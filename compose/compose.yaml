# Culvert and its servers on one machine. Run ./make-passwords first; see docs/deployment.md.
name: culvert

x-server: &server
  restart: unless-stopped
  logging:
    driver: local

x-probe: &probe
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 2m

x-settings: &settings
  CULVERT_CONFIG: /etc/culvert/culvert.toml

x-command: &command
  image: culvert:local
  pull_policy: never
  environment: *settings
  configs: [{source: culvert, target: /etc/culvert/culvert.toml}]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-healthy: &healthy
  condition: service_healthy

x-service: &service
  <<: [*server, *command]
  # A service drains for up to 25 s.
  stop_grace_period: 30s
  depends_on: {kafka: *healthy, registry: *healthy}
  healthcheck:
    <<: *probe
    # The image has no curl.
    test:
      - CMD
      - bash
      - -c
      - >-
        exec 3<>/dev/tcp/127.0.0.1/9464 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3
        && answer=$$(cat <&3) && echo "$$answer" && [[ $$answer == HTTP/1.?\ 200* ]]

x-mqtt-login: &mqtt-login
  <<: *settings
  CULVERT_MQTT__USERNAME: culvert
  CULVERT_MQTT__PASSWORD_FILE: /run/secrets/mqtt_culvert_password

x-database-login: &database-login
  <<: *settings
  CULVERT_DATABASE__URL: postgresql://services@postgis:5432/city
  CULVERT_DATABASE__PASSWORD_FILE: /run/secrets/db_services_password

x-migrated: &migrated
  kafka: *healthy
  registry: *healthy
  migrate: {condition: service_completed_successfully}

services:
  migrate:
    <<: *command
    # Builds the image for all the services.
    build: ..
    command: [migrate]
    environment:
      <<: *settings
      CULVERT_DATABASE__URL: postgresql://city_owner@postgis:5432/city
      CULVERT_DATABASE__PASSWORD_FILE: /run/secrets/db_owner_password
    secrets: [db_owner_password]
    depends_on: {postgis: *healthy}

  mqtt-ingress:
    <<: *service
    command: [run, mqtt-ingress]
    environment: *mqtt-login
    secrets: [mqtt_culvert_password]
    volumes: [spool:/var/lib/culvert]
    # Not on Kafka: until that is up, the spool takes the messages.
    depends_on: {mosquitto: *healthy}

  normaliser:
    <<: *service
    command: [run, normaliser]

  alerts:
    <<: *service
    command: [run, alerts]

  postgis-sink:
    <<: *service
    command: [run, postgis-sink]
    environment: *database-login
    secrets: [db_services_password]
    depends_on: *migrated

  notifier:
    <<: *service
    command: [run, notifier]
    environment: *mqtt-login
    secrets: [mqtt_culvert_password]

  console:
    <<: *service
    command: [run, console]
    environment:
      <<: *database-login
      CULVERT_CONSOLE__LISTEN: 0.0.0.0:8080
      CULVERT_CONSOLE__PASSWORD_FILE: /run/secrets/console_password
    secrets: [db_services_password, console_password]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: *migrated

  sensorthings-sink:
    <<: *service
    profiles: [sensorthings]
    command: [run, sensorthings-sink]
    environment:
      <<: *settings
      CULVERT_SENSORTHINGS__URL: http://frost:8080/FROST-Server/v1.1
    depends_on: {kafka: *healthy, registry: *healthy, frost: *healthy}

  simulator:
    <<: [*server, *command]
    profiles: [simulator]
    init: true
    entrypoint: [sh, -ec]
    command:
      - |
        culvert simulate --assets >/tmp/manholes.csv
        culvert assets import /tmp/manholes.csv --crs EPSG:4326
        exec culvert simulate --backfill 4h --trips 3 --follow
    environment:
      <<: *settings
      CULVERT_MQTT__USERNAME: devices
      CULVERT_MQTT__PASSWORD_FILE: /run/secrets/mqtt_devices_password
    secrets: [mqtt_devices_password]
    # The broker keeps nothing for ingress until that has subscribed.
    depends_on: {mqtt-ingress: *healthy, kafka: *healthy, registry: *healthy}

  mosquitto:
    <<: *server
    image: eclipse-mosquitto:2.0.22
    user: mosquitto
    entrypoint: [sh, /etc/mosquitto/start]
    secrets: [mqtt_culvert_password, mqtt_devices_password]
    volumes: [./mosquitto:/etc/mosquitto:ro, mosquitto:/mosquitto/data]
    ports: ["127.0.0.1:1883:1883"]
    healthcheck:
      <<: *probe
      test:
        - CMD-SHELL
        - mosquitto_sub -h 127.0.0.1 -p 1883 -u culvert -P "$$(cat /run/secrets/mqtt_culvert_password)" -t city/manholes/probe -E

  kafka:
    <<: *server
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: [kafka:/var/lib/kafka/data]
    ports: ["127.0.0.1:9092:9092"]
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]

  registry:
    <<: *server
    image: apicurio/apicurio-registry-sql:2.6.13.Final
    environment:
      REGISTRY_DATASOURCE_URL: jdbc:postgresql://postgis:5432/registry
      REGISTRY_DATASOURCE_USERNAME: registry
      REGISTRY_DATASOURCE_PASSWORD: ${DB_REGISTRY_PASSWORD:?run ./make-passwords first}
    ports: ["127.0.0.1:8081:8080"]
    depends_on: {postgis: *healthy}
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://127.0.0.1:8080/health/ready"]

  postgis:
    <<: *server
    image: postgis/postgis:17-3.5
    platform: linux/amd64
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/db_superuser_password
    secrets:
      - db_superuser_password
      - db_owner_password
      - db_services_password
      - db_grafana_password
      - db_registry_password
      - db_frost_password
    volumes:
      - ./postgis:/docker-entrypoint-initdb.d:ro
      - postgis:/var/lib/postgresql/data
    shm_size: 256m
    ports: ["127.0.0.1:5432:5432"]
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      # Over TCP, which the server that runs logins.sql does not offer.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, postgres]

  frost:
    <<: *server
    profiles: [sensorthings]
    image: fraunhoferiosb/frost-server-http:2.5.6
    environment:
      serviceRootUrl: http://localhost:8082/FROST-Server
      persistence_db_driver: org.postgresql.Driver
      persistence_db_url: jdbc:postgresql://postgis:5432/sensorthings
      persistence_db_username: frost
      persistence_db_password: ${DB_FROST_PASSWORD:?run ./make-passwords first}
      persistence_autoUpdateDatabase: "true"
    ports: ["127.0.0.1:8082:8080"]
    depends_on: {postgis: *healthy}
    healthcheck:
      <<: *probe
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/8080"]

  prometheus:
    <<: *server
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../helm/files/rules.yaml:/etc/culvert/rules.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *server
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/culvert/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    secrets: [grafana_password, db_grafana_password]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/culvert/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]

configs:
  culvert: {file: culvert.toml}

secrets:
  console_password: {environment: CONSOLE_PASSWORD}
  grafana_password: {environment: GRAFANA_PASSWORD}
  mqtt_culvert_password: {environment: MQTT_CULVERT_PASSWORD}
  mqtt_devices_password: {environment: MQTT_DEVICES_PASSWORD}
  db_superuser_password: {environment: DB_SUPERUSER_PASSWORD}
  db_owner_password: {environment: DB_OWNER_PASSWORD}
  db_services_password: {environment: DB_SERVICES_PASSWORD}
  db_grafana_password: {environment: DB_GRAFANA_PASSWORD}
  db_registry_password: {environment: DB_REGISTRY_PASSWORD}
  db_frost_password: {environment: DB_FROST_PASSWORD}

volumes:
  spool:
  mosquitto:
  kafka:
  postgis:
  prometheus:
  grafana:
