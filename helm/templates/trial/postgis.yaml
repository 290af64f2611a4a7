{{- define "culvert.trialPostgis" -}}
args: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=2GB]
env:
  - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
  - {name: POSTGRES_USER, value: culvert}
  - name: POSTGRES_PASSWORD
    valueFrom:
      secretKeyRef: {name: {{ include "culvert.name" . }}-trial, key: password}
{{- end }}
{{- if .Values.trial.enabled }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "culvert.metadata" (list $ "trial") | nindent 2 }}
data:
  password: {{ required "Set trial.password" .Values.trial.password | b64enc }}
---
{{ include "culvert.trialServer" (dict "root" $ "server" "postgis" "user" 999 "port" 5432 "memory" "256Mi" "data" "/var/lib/postgresql/data" "container" (include "culvert.trialPostgis" $ | fromYaml)) }}
{{- end }}
