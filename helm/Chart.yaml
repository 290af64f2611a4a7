apiVersion: v2
name: culvert
description: Sensor telemetry from MQTT through Kafka into PostGIS, with alarms, losing nothing
type: application
version: 0.1.0
appVersion: 0.1.0
# Ingress learns its ordinal from the pod-index label.
kubeVersion: ">=1.28.0-0"
keywords: [mqtt, kafka, postgis, iot]
annotations:
  artifacthub.io/license: Apache-2.0
