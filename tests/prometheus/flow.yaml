rule_files: [../../helm/files/rules.yaml]

tests:
  - name: ingress falls quiet while ticks keep the normaliser busy
    interval: 1m
    input_series:
      - {series: 'culvert_records_received_total{service="mqtt-ingress", instance="pod-1"}', values: 0+380x10 3800x80}
      - {series: 'culvert_records_received_total{service="normaliser"}', values: 0+36x90}
    alert_rule_test:
      - {alertname: CulvertNoMessages, eval_time: 60m}
      - alertname: CulvertNoMessages
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Ingress receives no MQTT messages
              runbook: docs/runbook.md#culvertnomessages

  - name: a burst drains and an outage does not
    interval: 1m
    input_series:
      - {series: 'culvert_spool_messages{service="mqtt-ingress", instance="pod-1", broker="mqtt"}', values: 0 9000 0 0 380+380x30}
    alert_rule_test:
      - {alertname: CulvertSpoolBacklog, eval_time: 1m}
      - {alertname: CulvertSpoolBacklog, eval_time: 17m}
      - alertname: CulvertSpoolBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, service: mqtt-ingress, instance: pod-1, broker: mqtt}
            exp_annotations:
              summary: Messages from mqtt wait on the disk of pod-1
              runbook: docs/runbook.md#culvertspoolbacklog

  - name: a backlog grows and is worked off, and replicas do not double a small one
    interval: 1m
    input_series:
      - {series: 'culvert_lag_records{stage="postgis-sink", topic="culvert.readings"}', values: 0+2000x30 58000-2000x29}
      - {series: 'culvert_lag_records{stage="alerts", topic="culvert.readings", instance="pod-1"}', values: 6000x60}
      - {series: 'culvert_lag_records{stage="alerts", topic="culvert.readings", instance="pod-2"}', values: 6000x60}
    alert_rule_test:
      - {alertname: CulvertLagGrowing, eval_time: 10m}
      - {alertname: CulvertLagGrowing, eval_time: 45m}
      - alertname: CulvertLagGrowing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, stage: postgis-sink, topic: culvert.readings}
            exp_annotations:
              summary: postgis-sink is behind on culvert.readings, and not catching up
              runbook: docs/runbook.md#culvertlaggrowing

  - name: batches go from under 30 s to over
    interval: 1m
    input_series:
      - {series: 'culvert_latency_seconds_bucket{service="postgis-sink", le="30"}', values: 0+60x20 1200x30}
      - {series: 'culvert_latency_seconds_bucket{service="postgis-sink", le="300"}', values: 0+60x51}
      - {series: 'culvert_latency_seconds_bucket{service="postgis-sink", le="+Inf"}', values: 0+60x51}
    alert_rule_test:
      - {alertname: CulvertLatencyHigh, eval_time: 30m}
      - alertname: CulvertLatencyHigh
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, service: postgis-sink}
            exp_annotations:
              summary: Readings take over 30 s to get through postgis-sink
              runbook: docs/runbook.md#culvertlatencyhigh

  - name: rejects of two codes go from 2% to 8%
    interval: 1m
    input_series:
      - {series: 'culvert_records_received_total{service="normaliser"}', values: 0+100x70}
      - {series: 'culvert_rejects_total{service="normaliser", code="malformed"}', values: 0+1x30 34+4x39}
      - {series: 'culvert_rejects_total{service="normaliser", code="incomplete"}', values: 0+1x30 34+4x39}
    alert_rule_test:
      - {alertname: CulvertRejectsHigh, eval_time: 30m}
      - {alertname: CulvertRejectsHigh, eval_time: 45m}
      - alertname: CulvertRejectsHigh
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, service: normaliser}
            exp_annotations:
              summary: normaliser sets aside over 5% of what it reads
              runbook: docs/runbook.md#culvertrejectshigh

  - name: a slot goes from 1 MB behind to 2 GB
    interval: 1m
    input_series:
      - {series: 'culvert_slot_lag_bytes{slot="notes"}', values: 1e6x19 2e9x20}
    alert_rule_test:
      - {alertname: CulvertSlotLagHigh, eval_time: 19m}
      - {alertname: CulvertSlotLagHigh, eval_time: 30m}
      - alertname: CulvertSlotLagHigh
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, slot: notes}
            exp_annotations:
              summary: The slot notes holds back over 1 GiB of write-ahead log
              runbook: docs/runbook.md#culvertslotlaghigh
