{{- if .Values.trial.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "culvert.metadata" (list $ "trial-mosquitto") | nindent 2 }}
data:
  mosquitto.conf: |
    listener 1883
    allow_anonymous true
    persistence true
    persistence_location /mosquitto/data/
    max_queued_messages 0
    max_queued_bytes 100000000
    set_tcp_nodelay true
---
{{ include "culvert.trialServer" (dict "root" $ "server" "mosquitto" "user" 1883 "port" 1883 "memory" "32Mi" "data" "/mosquitto/data" "config" "/mosquitto/config") }}
{{- end }}
