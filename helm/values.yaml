image:
  # A released chart names the released image. From a checkout, build and push your own.
  repository: culvert
  tag: "" # The chart's appVersion, if empty.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# The text of culvert.toml, without secrets: `--set-file config=culvert.toml`.
# The values below override it.
config: ""

# Each connection below can take its credentials from Secrets that you make:
#   existingSecret  holds the login
#   keys            which of its keys holds which setting, if not the default given below
#   caSecret        holds the server's CA under caKey (ca.crt)
#   certSecret      holds a client certificate as tls.crt and tls.key

mqtt:
  url: ""
  existingSecret: "" # keys: {username: username, password: password}

# Further brokers by name, each like `mqtt`.
brokers: {}

kafka:
  brokers: ""
  prefix: "" # culvert, unless `config` says otherwise.
  # As Strimzi writes a SCRAM user: keys: {password: password}, and the username is the Secret's
  # name unless you give `username`. For its TLS user: keys: {cert: user.crt, key: user.key}.
  existingSecret: ""

database:
  # Without a password.
  url: ""
  # As CloudNativePG writes CLUSTER-app: keys: {url: uri}, or with `url`, {password: password}.
  existingSecret: ""

schemaRegistry:
  url: ""
  existingSecret: "" # keys: {username: username, password: password}; or name a `token`.

sensorthings:
  url: ""
  existingSecret: "" # As for schemaRegistry.

notifier:
  existingSecret: "" # keys: {dead_man_url: dead_man_url}
  # Secrets of the channels in `config`, by name:
  #   crew: {existingSecret: crew-webhook, keys: {webhook: url, secret: secret}}
  channels: {} # keys: {secret: secret}

console:
  # It needs this, or console.user_header and console.trusted_proxies in `config`.
  existingSecret: "" # keys: {password: password}
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecret: ""
    annotations: {}

# For every pod of Culvert. Each entry of `services`, and each Job, can override any of these;
# maps are merged and lists replaced.
defaults:
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  startupProbe: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 60}
  livenessProbe: {periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}
  readinessProbe: {periodSeconds: 5, timeoutSeconds: 3, failureThreshold: 3}
  terminationGracePeriodSeconds: 35 # A process drains for up to 25 s.
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  serviceAccountName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: [] # If empty, replicas prefer different nodes.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# A service runs once it is configured, unless it has `enabled: false`.
# Whatever uses the database can have a `database` of its own, in place of the one above.
services:
  mqtt-ingress:
    # Change it with Helm, never with `kubectl scale`: every service must know the number.
    replicas: 1
    # Well over spool.max_size (1 GiB) for each broker.
    spool: {size: 4Gi, storageClass: ""}
    # Ordinals that were scaled away and still have a volume. Helm finds them by itself;
    # `helm template` and Argo CD cannot.
    retired: []
  # `autoscaling: {enabled: true}` hands these three to KEDA; see `keda`.
  normaliser: {replicas: 1}
  alerts: {replicas: 1}
  postgis-sink: {replicas: 1}
  notifier: {replicas: 1}
  console: {replicas: 1}
  # Never more than one of these.
  sensorthings-sink: {replicas: 1}
  table-sink: {replicas: 1}
  outbound: {replicas: 1}

# A Job that runs `culvert migrate` for each new image or configuration.
migrate:
  enabled: true

# A Job that runs `culvert replay`. Change `id` to run the same one again.
replay:
  enabled: false
  id: ""
  since: ""
  until: ""
  sensor: ""
  offsets: ""
  decode: false
  dryRun: false

# What each service's `autoscaling` starts from.
keda:
  minReplicas: 1
  maxReplicas: 6
  lagThreshold: 10000

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers. An empty list admits nobody.
  metricsFrom: []
  consoleFrom: []
  # NetworkPolicy egress rules. If there are any, all else but DNS is refused.
  egress: []

strimzi:
  cluster: ""
  namespace: "" # The release's, if empty.
  apiVersion: kafka.strimzi.io/v1
  topics:
    enabled: false
    replicas: 3
    retentionDays: 35
  # A KafkaUser named kafka.existingSecret, with rights to the prefix.
  user:
    enabled: false
    authentication: scram-sha-512

# Manifests to add, as objects or text. They are rendered as templates.
extraObjects: []

# One Mosquitto, Kafka and PostGIS with no TLS; see values-trial.yaml.
trial:
  enabled: false
  password: ""
  storageClass: ""
  mosquitto: {image: "eclipse-mosquitto:2.0.22", size: 2Gi}
  kafka: {image: "apache/kafka:4.1.1", size: 8Gi}
  postgis: {image: "postgis/postgis:17-3.5", size: 8Gi}
