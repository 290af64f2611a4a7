# Your own MQTT broker, a Strimzi cluster called `events` and a CloudNativePG cluster called
# `city`, whose Secrets are in the release's namespace. Put in your names.
config: |
  [gis]
  srid = 25832

  [[routes]]
  filter = "city/manholes/{district}/{asset_id}/telemetry"

  [[routes]]
  format = "status"

mqtt:
  url: mqtts://mqtt.example.org
  existingSecret: culvert-mqtt

kafka:
  brokers: events-kafka-bootstrap:9093
  existingSecret: culvert
  caSecret: events-cluster-ca-cert

database:
  url: postgresql://app@city-rw/app?sslmode=verify-full
  existingSecret: city-app
  caSecret: city-ca

services:
  normaliser: {replicas: 2}
  postgis-sink: {replicas: 2}
