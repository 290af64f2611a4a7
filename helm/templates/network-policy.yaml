{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "culvert.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "culvert.selector" (list $ "") | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- if or .metricsFrom .consoleFrom }}
  ingress:
    {{- range $port, $peers := dict "metrics" .metricsFrom "console" .consoleFrom }}
    {{- if $peers }}
    - {ports: [{port: {{ $port }}}], from: {{ toJson $peers }}}
    {{- end }}
    {{- end }}
  {{- end }}
  {{- with .egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
