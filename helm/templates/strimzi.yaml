{{- $site := dict "root" $ }}
{{- include "culvert.site" $site }}
{{- $strimzi := .Values.strimzi }}
{{- $prefix := $site.config.kafka.prefix }}
{{- $labels := include "culvert.labels" (list $ "kafka") | fromYaml }}
{{- if or $strimzi.topics.enabled $strimzi.user.enabled }}
{{- $_ := set $labels "strimzi.io/cluster" (required "Set strimzi.cluster" $strimzi.cluster) }}
{{- end }}
{{- $namespace := $strimzi.namespace | default .Release.Namespace }}

{{- if $strimzi.topics.enabled }}
{{- $partitioned := list "raw" "readings" "rejects" "alerts" "normaliser.state" "alerts.state" }}
{{- range keys $site.config.notifier.channels | sortAlpha }}
{{- $partitioned = append $partitioned (print "notifier." (lower .) ".state") }}
{{- end }}
{{- $single := list "silences" "assets" "actions" "layout" "alerts.districts.state" }}
{{- if $site.config.tables }}{{ $single = append $single "tables" }}{{ end }}
{{- range $topic := concat $partitioned $single }}
---
apiVersion: {{ $strimzi.apiVersion }}
kind: KafkaTopic
metadata:
  name: {{ print $prefix "." $topic | lower | replace "_" "-" }}
  namespace: {{ quote $namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  # Deleting the resource would delete the records.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  topicName: {{ $prefix }}.{{ $topic }}
  partitions: {{ has $topic $single | ternary 1 ($site.config.kafka.partitions | default 6) }}
  replicas: {{ $strimzi.topics.replicas | int }}
  config:
    message.timestamp.type: LogAppendTime
    min.insync.replicas: {{ ge (int $strimzi.topics.replicas) 3 | ternary 2 1 }}
    max.message.bytes: 8388608
    {{- if or (hasSuffix ".state" $topic) (has $topic (list "assets" "actions" "layout")) }}
    cleanup.policy: compact
    segment.bytes: 16777216
    {{- else }}
    cleanup.policy: delete
    retention.ms: {{ mul $strimzi.topics.retentionDays 86400000 | quote }}
    retention.bytes: -1
    {{- end }}
{{- end }}
{{- end }}

{{- if $strimzi.user.enabled }}
---
apiVersion: {{ $strimzi.apiVersion }}
kind: KafkaUser
metadata:
  name: {{ required "strimzi.user is named after kafka.existingSecret; set that" .Values.kafka.existingSecret | quote }}
  namespace: {{ quote $namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  authentication: {type: {{ $strimzi.user.authentication }}}
  authorization:
    type: simple
    acls:
      {{- $onTopics := list "Create" "Describe" "DescribeConfigs" "Read" "Write" }}
      {{- range $type, $operations := dict "topic" $onTopics "group" (list "Describe" "Read") "transactionalId" (list "Describe" "Write") }}
      - resource: {type: {{ $type }}, name: "{{ $prefix }}.", patternType: prefix}
        operations: {{ toJson $operations }}
      {{- end }}
      {{- range $site.config.routes }}
      {{- range .kafka_topics }}
      - resource: {type: topic, name: {{ quote . }}, patternType: literal}
        operations: {{ without $onTopics "Read" | toJson }}
      {{- end }}
      {{- end }}
{{- end }}
