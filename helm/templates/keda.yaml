{{- $plan := dict "root" $ "role" "alerts" }}
{{- include "culvert.plan" $plan }}
{{- $kafka := $plan.config.kafka }}
{{- $name := include "culvert.name" $ }}
{{- $hasLogin := or $kafka.username $kafka.username_file }}
{{- $references := list }}
{{- range $plan.secrets }}
{{- if hasPrefix "kafka/" .path }}
{{- $references = append $references (dict "parameter" .setting "name" .name "key" .key) }}
{{- end }}
{{- end }}
{{- $isUsed := false }}

{{- range $service, $topic := dict "normaliser" "raw" "alerts" "readings" "postgis-sink" "readings" }}
{{- $scaling := mergeOverwrite (deepCopy $.Values.keda) ((index $.Values.services $service).autoscaling | default dict) }}
{{- if and $scaling.enabled (has $service $plan.services) }}
{{- $isUsed = true }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "culvert.metadata" (list $ $service) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}-{{ $service }}}
  minReplicaCount: {{ $scaling.minReplicas | int }}
  maxReplicaCount: {{ $scaling.maxReplicas | int }}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ quote $kafka.brokers }}
        consumerGroup: {{ $kafka.prefix }}.{{ $service }}
        topic: {{ $kafka.prefix }}.{{ $topic }}
        lagThreshold: {{ $scaling.lagThreshold | int | quote }}
        offsetResetPolicy: earliest
        # More replicas do not help while the database is down.
        excludePersistentLag: "true"
        tls: {{ if dig "tls" (or $hasLogin $references) $kafka }}enable{{ else }}disable{{ end }}
        {{- if $hasLogin }}
        sasl: {{ $kafka.sasl_mechanism | default "SCRAM-SHA-512" | lower | replace "-" "_" | replace "sha_" "sha" | replace "plain" "plaintext" }}
        {{- end }}
      {{- if $references }}
      authenticationRef: {name: {{ $name }}-keda}
      {{- end }}
{{- end }}
{{- end }}

{{- if and $isUsed $references }}
{{- with $kafka.username }}
{{- $references = append $references (dict "parameter" "username" "name" (print $name "-keda") "key" "username") }}
---
# KEDA takes the username only by reference, and Strimzi's Secret has none.
apiVersion: v1
kind: Secret
metadata:
  {{- include "culvert.metadata" (list $ "keda") | nindent 2 }}
data:
  username: {{ b64enc . }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "culvert.metadata" (list $ "keda") | nindent 2 }}
spec:
  secretTargetRef:
    {{- toYaml $references | nindent 4 }}
{{- end }}
