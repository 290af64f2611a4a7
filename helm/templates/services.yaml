{{- $site := dict "root" $ }}
{{- include "culvert.site" $site }}
{{- range $service := $site.services }}
{{- $plan := dict "root" $ "role" $service }}
{{- include "culvert.plan" $plan }}
{{- $component := list $ $service }}
{{- $isIngress := eq $service "mqtt-ingress" }}
---
{{ include "culvert.configMap" $plan }}
---
apiVersion: apps/v1
kind: {{ $isIngress | ternary "StatefulSet" "Deployment" }}
metadata:
  {{- include "culvert.metadata" $component | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false $plan.pod) }}
  replicas: {{ $plan.pod.replicas | int }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "culvert.selector" $component | nindent 6 }}
  {{- if $isIngress }}
  serviceName: {{ include "culvert.name" $ }}-metrics
  # While Kafka is down no replica is ready, yet each must start and fill its spool.
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $plan.pod.spool.size }}}}
        {{- with $plan.pod.spool.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else if has $service (list "sensorthings-sink" "table-sink" "outbound") }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  template:
    {{- include "culvert.pod" $plan | nindent 4 }}
{{- if $plan.pod.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "culvert.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: {{ $plan.pod.disruptionBudget.maxUnavailable }}
  {{- /* An unready ingress may be busy spooling. */}}
  unhealthyPodEvictionPolicy: {{ $isIngress | ternary "IfHealthyBudget" "AlwaysAllow" }}
  selector:
    matchLabels:
      {{- include "culvert.selector" $component | nindent 6 }}
{{- end }}
{{- end }}
