{{- define "culvert.trialKafka" -}}
env:
  - {name: KAFKA_HEAP_OPTS, value: -Xmx512m}
  - {name: KAFKA_NODE_ID, value: "1"}
  - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
  - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093"}
  - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://{{ (include "culvert.trialValues" . | fromYaml).kafka.brokers }}"}
  - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
  - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "1@127.0.0.1:9093"}
  # One level down, since Kafka refuses a volume's lost+found.
  - {name: KAFKA_LOG_DIRS, value: /var/lib/kafka/data/logs}
  - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
  - {name: KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR, value: "1"}
  - {name: KAFKA_TRANSACTION_STATE_LOG_MIN_ISR, value: "1"}
{{- end }}
{{- if .Values.trial.enabled }}
{{ include "culvert.trialServer" (dict "root" $ "server" "kafka" "user" 1000 "port" 9092 "memory" "768Mi" "data" "/var/lib/kafka/data" "container" (include "culvert.trialKafka" $ | fromYaml)) }}
{{- end }}
