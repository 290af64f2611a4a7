{{/* Short enough for the longest suffix that Kubernetes then adds. */}}
{{- define "culvert.name" -}}
{{- $usual := contains "culvert" .Release.Name | ternary .Release.Name (print .Release.Name "-culvert") -}}
{{- .Values.fullnameOverride | default $usual | trunc 39 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes (list $ COMPONENT). With no component, it selects all of Culvert's own pods. */}}
{{- define "culvert.selector" -}}
{{- $component := last . -}}
app.kubernetes.io/name: {{ hasPrefix "trial" $component | ternary "culvert-trial" "culvert" }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with $component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "culvert.labels" -}}
{{- $root := first . -}}
{{ include "culvert.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes (list $ COMPONENT), or (list $ COMPONENT SUFFIX) for a longer name. Ends in the labels. */}}
{{- define "culvert.metadata" -}}
{{- $root := first . -}}
name: {{ prepend (rest .) (include "culvert.name" $root) | compact | join "-" }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "culvert.labels" (slice . 0 2) | nindent 2 }}
{{- end -}}
