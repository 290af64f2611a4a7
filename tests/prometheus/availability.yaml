rule_files: [../../helm/files/rules.yaml]

tests:
  - name: the last service stops answering
    interval: 1m
    input_series:
      - {series: 'culvert_ready{service="postgis-sink", instance="pod-1"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: CulvertAbsent, eval_time: 9m}
      - {alertname: CulvertAbsent, eval_time: 13m}
      - alertname: CulvertAbsent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus reaches no Culvert service
              runbook: docs/runbook.md#culvertabsent

  - name: one service vanishes, while another only changes its address
    interval: 1m
    input_series:
      - {series: 'culvert_ready{service="postgis-sink", instance="pod-1"}', values: 1x9 stale}
      - {series: 'culvert_ready{service="alerts", instance="pod-2"}', values: 1x9 stale}
      - {series: 'culvert_ready{service="alerts", instance="pod-3"}', values: _x11 1x60}
    alert_rule_test:
      - {alertname: CulvertServiceGone, eval_time: 13m}
      - alertname: CulvertServiceGone
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, service: postgis-sink}
            exp_annotations:
              summary: No instance of postgis-sink answers
              runbook: docs/runbook.md#culvertservicegone

  - name: a short wait passes and a long one does not
    interval: 1m
    input_series:
      - {series: 'culvert_ready{service="postgis-sink", instance="pod-1"}', values: 0x3 1x5 0x10}
    alert_rule_test:
      - {alertname: CulvertNotReady, eval_time: 3m}
      - {alertname: CulvertNotReady, eval_time: 14m}
      - alertname: CulvertNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, service: postgis-sink, instance: pod-1}
            exp_annotations:
              summary: postgis-sink is waiting; /readyz on pod-1 says for what
              runbook: docs/runbook.md#culvertnotready

  - name: a mistyped password passes and a stale one does not
    interval: 1m
    input_series:
      - {series: 'culvert_authentication_failures_total{service="postgis-sink", instance="pod-1"}', values: 0x9 6+6x20}
      - {series: 'culvert_authentication_failures_total{service="console"}', values: 0x9 2x20}
    alert_rule_test:
      - {alertname: CulvertAuthenticationFailing, eval_time: 12m}
      - alertname: CulvertAuthenticationFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, service: postgis-sink, instance: pod-1}
            exp_annotations:
              summary: Credentials or certificates keep being refused at postgis-sink
              runbook: docs/runbook.md#culvertauthenticationfailing

  - name: one of two brokers is away
    interval: 1m
    input_series:
      - {series: 'culvert_mqtt_connected{service="mqtt-ingress", instance="pod-1", broker="mqtt"}', values: 1 0 1 1 0x5}
      - {series: 'culvert_mqtt_connected{service="mqtt-ingress", instance="pod-1", broker="things"}', values: 1x9}
    alert_rule_test:
      - {alertname: CulvertMqttDisconnected, eval_time: 1m}
      - {alertname: CulvertMqttDisconnected, eval_time: 5m}
      - alertname: CulvertMqttDisconnected
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, service: mqtt-ingress, instance: pod-1, broker: mqtt}
            exp_annotations:
              summary: mqtt-ingress is not connected to the broker mqtt
              runbook: docs/runbook.md#culvertmqttdisconnected

  - name: two clients fight over one id
    interval: 1m
    input_series:
      - {series: 'culvert_mqtt_connections_total{service="mqtt-ingress", instance="pod-1"}', values: 1x4 2x14 20+20x10}
    alert_rule_test:
      - {alertname: CulvertMqttFlapping, eval_time: 19m}
      - alertname: CulvertMqttFlapping
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning, service: mqtt-ingress, instance: pod-1}
            exp_annotations:
              summary: mqtt-ingress keeps reconnecting to a broker
              runbook: docs/runbook.md#culvertmqttflapping
