{{- $component := list $ "metrics" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "culvert.metadata" $component | nindent 2 }}
spec:
  clusterIP: None
  # A service that waits for a server is the one whose metrics matter.
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
  selector:
    {{- include "culvert.selector" (list $ "") | nindent 4 }}
{{- with .Values.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "culvert.metadata" $component | fromYaml) (pick . "labels") | toYaml | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "culvert.selector" $component | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      # Or the operator's own `service` label would displace Culvert's.
      honorLabels: true
      relabelings: {{ toJson .relabelings }}
      metricRelabelings: {{ toJson .metricRelabelings }}
{{- end }}
{{- end }}
{{- with .Values.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "culvert.metadata" $component | fromYaml) (pick . "labels") | toYaml | nindent 2 }}
spec:
  {{- $.Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- end }}
