{{- $site := dict "root" $ }}
{{- include "culvert.site" $site }}
{{- $component := list $ "console" }}
{{- if has "console" $site.services }}
apiVersion: v1
kind: Service
metadata:
  {{- include "culvert.metadata" $component | nindent 2 }}
  annotations: {{ toJson .Values.console.service.annotations }}
spec:
  type: {{ .Values.console.service.type }}
  ports:
    - {name: http, port: {{ .Values.console.service.port | int }}, targetPort: console}
  selector:
    {{- include "culvert.selector" $component | nindent 4 }}
{{- with .Values.console.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "culvert.metadata" $component | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ required "Set console.ingress.host" .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "culvert.name" $ }}-console, port: {name: http}}
{{- end }}
{{- end }}
{{- else if .Values.console.ingress.enabled }}
{{- fail "console.ingress needs the console, which needs console.existingSecret or console.user_header in `config`" }}
{{- end }}
