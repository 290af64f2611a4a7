# Prometheus alerting rules, for the chart and for Compose. docs/runbook.md has an entry for each.
# They need Culvert's own `service` label, so scrape with honor_labels where targets have one too.
groups:
  - name: culvert-availability
    rules:
      - alert: CulvertAbsent
        expr: absent(culvert_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus reaches no Culvert service
          runbook: docs/runbook.md#culvertabsent
      # Not `up`: service discovery forgets a container that has stopped.
      - alert: CulvertServiceGone
        expr: >-
          group by (namespace, job, service) (last_over_time(culvert_ready[1d]))
          unless group by (namespace, job, service) (culvert_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.service }} answers"
          runbook: docs/runbook.md#culvertservicegone
      - alert: CulvertNotReady
        expr: culvert_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} is waiting; /readyz on {{ $labels.instance }} says for what"
          runbook: docs/runbook.md#culvertnotready
      - alert: CulvertAuthenticationFailing
        expr: increase(culvert_authentication_failures_total[5m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Credentials or certificates keep being refused at {{ $labels.service }}"
          runbook: docs/runbook.md#culvertauthenticationfailing
      - alert: CulvertMqttDisconnected
        expr: culvert_mqtt_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} is not connected to the broker {{ $labels.broker }}"
          runbook: docs/runbook.md#culvertmqttdisconnected
      - alert: CulvertMqttFlapping
        expr: increase(culvert_mqtt_connections_total[10m]) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} keeps reconnecting to a broker"
          runbook: docs/runbook.md#culvertmqttflapping

  - name: culvert-flow
    rules:
      - alert: CulvertNoMessages
        expr: sum by (namespace, job) (rate(culvert_records_received_total{service="mqtt-ingress"}[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Ingress receives no MQTT messages
          runbook: docs/runbook.md#culvertnomessages
      - alert: CulvertSpoolBacklog
        expr: culvert_spool_messages > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Messages from {{ $labels.broker }} wait on the disk of {{ $labels.instance }}"
          runbook: docs/runbook.md#culvertspoolbacklog
      # Every member of a group reports the whole group's lag, hence max.
      - alert: CulvertLagGrowing
        expr: >-
          max by (namespace, job, stage, topic) (culvert_lag_records) > 10000
          and max by (namespace, job, stage, topic) (culvert_lag_records)
          >= max by (namespace, job, stage, topic) (culvert_lag_records offset 10m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} is behind on {{ $labels.topic }}, and not catching up"
          runbook: docs/runbook.md#culvertlaggrowing
      - alert: CulvertLatencyHigh
        expr: >-
          histogram_quantile(0.95, sum by (namespace, job, service, le)
          (rate(culvert_latency_seconds_bucket{service=~"alerts|postgis-sink"}[5m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Readings take over 30 s to get through {{ $labels.service }}"
          runbook: docs/runbook.md#culvertlatencyhigh
      - alert: CulvertRejectsHigh
        expr: >-
          sum by (namespace, job, service) (rate(culvert_rejects_total[10m]))
          / sum by (namespace, job, service) (rate(culvert_records_received_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} sets aside over 5% of what it reads"
          runbook: docs/runbook.md#culvertrejectshigh
      - alert: CulvertSlotLagHigh
        expr: culvert_slot_lag_bytes > 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The slot {{ $labels.slot }} holds back over 1 GiB of write-ahead log"
          runbook: docs/runbook.md#culvertslotlaghigh

  # A loss is often found at start, before the first scrape, where increase() cannot see it.
  - name: culvert-loss
    rules:
      - alert: CulvertRecordsExpired
        expr: >-
          increase(culvert_records_expired_total[1h]) > 0
          or (culvert_records_expired_total > 0 unless culvert_records_expired_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records before {{ $labels.service }} read them"
          runbook: docs/runbook.md#culvertrecordsexpired
      - alert: CulvertSpoolDropping
        expr: >-
          increase(culvert_spool_dropped_total[1h]) > 0
          or (culvert_spool_dropped_total > 0 unless culvert_spool_dropped_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "The full spool of {{ $labels.instance }} dropped messages"
          runbook: docs/runbook.md#culvertspooldropping
      - alert: CulvertMqttSessionLost
        expr: >-
          increase(culvert_mqtt_sessions_lost_total[1h]) > 0
          or (culvert_mqtt_sessions_lost_total > 0 unless culvert_mqtt_sessions_lost_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "A broker forgot the session of {{ $labels.instance }}, with any backlog"
          runbook: docs/runbook.md#culvertmqttsessionlost
      # Across instances, since the broker drops while ingress is being replaced.
      - alert: CulvertBrokerDropping
        expr: >-
          max by (namespace, job, broker) (culvert_broker_dropped_messages)
          > min by (namespace, job, broker) (min_over_time(culvert_broker_dropped_messages[6h]))
        labels: {severity: critical}
        annotations:
          summary: "The broker {{ $labels.broker }} dropped messages"
          runbook: docs/runbook.md#culvertbrokerdropping
      - alert: CulvertSpoolDamaged
        expr: culvert_spool_damaged_files > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} set a damaged spool file aside, unsent"
          runbook: docs/runbook.md#culvertspooldamaged
      - alert: CulvertMqttUnprotected
        expr: culvert_mqtt_unprotected == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The broker {{ $labels.broker }} would keep nothing during an outage"
          runbook: docs/runbook.md#culvertmqttunprotected
