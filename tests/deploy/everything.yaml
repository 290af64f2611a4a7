# Every service and every option of the chart, each credential in a Secret of its own.
config: |
  [gis]
  srid = 25832

  [traces]
  sample = 0.5

  [[routes]]
  filter = "city/manholes/{district}/{asset_id}/telemetry"

  [[routes]]
  broker = "plant"
  format = "sparkplug"
  rebirth = true

  [[routes]]
  filter = "city/cameras/#"
  kafka_topics = ["cameras"]

  [notifier.channels.crew]
  kinds = ["cover_tripped"]

  [notifier.channels.workshop]
  mqtt_topic = "city/alarms"
  broker = "depot"

  [tables.bins]
  filter = "city/bins/{id}"
  table = "public.bins"
  columns = { id = "{id}", Fill = "$.fill" }

  [outbound.valves]
  table = "public.valves"
  topic = "city/valves/{id}"
  broker = "field"

mqtt: {url: "mqtts://mqtt.example.org", existingSecret: mqtt, certSecret: mqtt-cert}
brokers:
  plant: {url: "mqtt://plant.example.org", existingSecret: plant}
  depot: {url: "mqtt://depot.example.org", existingSecret: depot}
  field: {url: "mqtt://field.example.org", existingSecret: field, username: valves}
kafka: {brokers: "events-kafka-bootstrap:9093", existingSecret: kafka, caSecret: kafka-ca}
database: {existingSecret: writer}
schemaRegistry: {url: "https://registry.example.org", existingSecret: registry}
sensorthings: {url: "https://frost.example.org/v1.1", existingSecret: frost, keys: {token: token}}
notifier:
  existingSecret: dead-man
  channels:
    crew: {existingSecret: crew, keys: {webhook: url, secret: secret}}
console:
  existingSecret: console
  ingress: {enabled: true, className: nginx, host: culvert.example.org, tlsSecret: console-tls}

defaults:
  podLabels: {team: water}
  tolerations: [{key: telemetry, operator: Exists}]
  extraEnv: [{name: RUST_LOG, value: info}]
services:
  mqtt-ingress: {replicas: 2, retired: [2]}
  normaliser: {autoscaling: {enabled: true, maxReplicas: 4}}
  alerts: {replicas: 3, resources: {limits: {memory: 2Gi}}, disruptionBudget: {enabled: false}}
  console: {database: {existingSecret: reader}}
  table-sink: {database: {existingSecret: tables}}
  outbound: {database: {existingSecret: replication}}
migrate: {database: {existingSecret: owner}}
replay: {enabled: true, since: 3d, decode: true, dryRun: true}

serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true}
networkPolicy:
  enabled: true
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egress: [{to: [{podSelector: {}}]}]
strimzi: {cluster: events, topics: {enabled: true}, user: {enabled: true}}
extraObjects:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: "{{ .Release.Name }}-extra"}}
