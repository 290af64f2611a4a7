# A trial that needs only a default StorageClass. Not for production: one Kafka broker, no TLS,
# and any pod in the cluster may publish or read.
trial:
  enabled: true
  # Of the database and the console.
  password: culvert-trial

defaults:
  resources:
    requests: {cpu: 10m, memory: 64Mi}

services:
  mqtt-ingress:
    spool: {size: 2Gi}
