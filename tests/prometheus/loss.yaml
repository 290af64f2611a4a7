rule_files: [../../helm/files/rules.yaml]

tests:
  - name: records expire while the process runs
    interval: 1m
    input_series:
      - {series: 'culvert_records_expired_total{service="postgis-sink", instance="pod-1"}', values: 0x69 1x80}
    alert_rule_test:
      - {alertname: CulvertRecordsExpired, eval_time: 69m}
      - {alertname: CulvertRecordsExpired, eval_time: 140m}
      - alertname: CulvertRecordsExpired
        eval_time: 71m
        exp_alerts:
          - exp_labels: {severity: critical, service: postgis-sink, instance: pod-1}
            exp_annotations:
              summary: Kafka deleted records before postgis-sink read them
              runbook: docs/runbook.md#culvertrecordsexpired

  - name: records expire before the first scrape
    interval: 1m
    input_series:
      - {series: 'culvert_records_expired_total{service="postgis-sink", instance="pod-1"}', values: _x10 1x80}
    alert_rule_test:
      - {alertname: CulvertRecordsExpired, eval_time: 75m}
      - alertname: CulvertRecordsExpired
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, service: postgis-sink, instance: pod-1}
            exp_annotations:
              summary: Kafka deleted records before postgis-sink read them
              runbook: docs/runbook.md#culvertrecordsexpired

  - name: the spool drops while the process runs
    interval: 1m
    input_series:
      - {series: 'culvert_spool_dropped_total{service="mqtt-ingress", instance="pod-1"}', values: 0x69 1x80}
    alert_rule_test:
      - {alertname: CulvertSpoolDropping, eval_time: 69m}
      - {alertname: CulvertSpoolDropping, eval_time: 140m}
      - alertname: CulvertSpoolDropping
        eval_time: 71m
        exp_alerts:
          - exp_labels: {severity: critical, service: mqtt-ingress, instance: pod-1}
            exp_annotations:
              summary: The full spool of pod-1 dropped messages
              runbook: docs/runbook.md#culvertspooldropping

  - name: the spool drops before the first scrape
    interval: 1m
    input_series:
      - {series: 'culvert_spool_dropped_total{service="mqtt-ingress", instance="pod-1"}', values: _x10 1x80}
    alert_rule_test:
      - {alertname: CulvertSpoolDropping, eval_time: 75m}
      - alertname: CulvertSpoolDropping
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, service: mqtt-ingress, instance: pod-1}
            exp_annotations:
              summary: The full spool of pod-1 dropped messages
              runbook: docs/runbook.md#culvertspooldropping

  - name: a session is lost while the process runs
    interval: 1m
    input_series:
      - {series: 'culvert_mqtt_sessions_lost_total{service="mqtt-ingress", instance="pod-1"}', values: 0x69 1x80}
    alert_rule_test:
      - {alertname: CulvertMqttSessionLost, eval_time: 69m}
      - {alertname: CulvertMqttSessionLost, eval_time: 140m}
      - alertname: CulvertMqttSessionLost
        eval_time: 71m
        exp_alerts:
          - exp_labels: {severity: critical, service: mqtt-ingress, instance: pod-1}
            exp_annotations:
              summary: A broker forgot the session of pod-1, with any backlog
              runbook: docs/runbook.md#culvertmqttsessionlost

  - name: a session is lost before the first scrape
    interval: 1m
    input_series:
      - {series: 'culvert_mqtt_sessions_lost_total{service="mqtt-ingress", instance="pod-1"}', values: _x10 1x80}
    alert_rule_test:
      - {alertname: CulvertMqttSessionLost, eval_time: 75m}
      - alertname: CulvertMqttSessionLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, service: mqtt-ingress, instance: pod-1}
            exp_annotations:
              summary: A broker forgot the session of pod-1, with any backlog
              runbook: docs/runbook.md#culvertmqttsessionlost

  - name: old drops and a broker's restart pass, but not drops while ingress is replaced
    interval: 1m
    input_series:
      - {series: 'culvert_broker_dropped_messages{service="mqtt-ingress", instance="pod-1", broker="mqtt"}', values: 40x9 0x9 stale}
      - {series: 'culvert_broker_dropped_messages{service="mqtt-ingress", instance="pod-2", broker="mqtt"}', values: _x60 700x9}
    alert_rule_test:
      - {alertname: CulvertBrokerDropping, eval_time: 5m}
      - {alertname: CulvertBrokerDropping, eval_time: 15m}
      - alertname: CulvertBrokerDropping
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: critical, broker: mqtt}
            exp_annotations:
              summary: The broker mqtt dropped messages
              runbook: docs/runbook.md#culvertbrokerdropping

  - name: a damaged file is found, and then removed
    interval: 1m
    input_series:
      - {series: 'culvert_spool_damaged_files{service="mqtt-ingress", instance="pod-1", broker="mqtt"}', values: 0 0 1 1 0}
    alert_rule_test:
      - {alertname: CulvertSpoolDamaged, eval_time: 1m}
      - {alertname: CulvertSpoolDamaged, eval_time: 4m}
      - alertname: CulvertSpoolDamaged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, service: mqtt-ingress, instance: pod-1, broker: mqtt}
            exp_annotations:
              summary: pod-1 set a damaged spool file aside, unsent
              runbook: docs/runbook.md#culvertspooldamaged

  - name: a device publishes at QoS 0
    interval: 1m
    input_series:
      - {series: 'culvert_mqtt_unprotected{service="mqtt-ingress", instance="pod-1", broker="mqtt"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: CulvertMqttUnprotected, eval_time: 9m}
      - alertname: CulvertMqttUnprotected
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, service: mqtt-ingress, instance: pod-1, broker: mqtt}
            exp_annotations:
              summary: The broker mqtt would keep nothing during an outage
              runbook: docs/runbook.md#culvertmqttunprotected
