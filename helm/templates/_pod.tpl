{{/* Each of these takes a plan; see _plan.tpl. */}}

{{- define "culvert.configMap" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "culvert.metadata" (list .root .role) | nindent 2 }}
data:
  culvert.toml: |
    {{- toToml .config | trim | nindent 4 }}
{{- end -}}

{{/*
A pod's metadata and spec. The plan may also have `args`, `restartPolicy`, and
for a drain, `component` and `ordinal`.
*/}}
{{- define "culvert.pod" -}}
{{- $name := include "culvert.name" .root -}}
{{- $component := list .root (.component | default .role) -}}
{{- $isService := hasKey .values.services .role -}}
{{- $image := .values.image -}}
metadata:
  labels:
    {{- merge (include "culvert.labels" $component | fromYaml) .pod.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/config" (toToml .config | sha256sum)) .pod.podAnnotations | toYaml | nindent 4 }}
spec:
  restartPolicy: {{ .restartPolicy | default "Always" }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ .pod.terminationGracePeriodSeconds | int }}
  securityContext:
    {{- toYaml .pod.podSecurityContext | nindent 4 }}
  {{- range $key, $value := merge (pick .values "imagePullSecrets") (pick .pod "priorityClassName" "serviceAccountName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints") }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if not (or .restartPolicy .pod.topologySpreadConstraints) }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "culvert.selector" $component | nindent 10 }}
  {{- end }}
  containers:
    - name: culvert
      image: "{{ $image.repository }}:{{ $image.tag | default .root.Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}"
      imagePullPolicy: {{ $image.pullPolicy }}
      args: {{ .args | default (list "run" .role) | toJson }}
      terminationMessagePolicy: FallbackToLogsOnError
      env:
        - {name: CULVERT_CONFIG, value: /etc/culvert/config/culvert.toml}
        {{- if .ordinal }}
        - {name: CULVERT_INGRESS__REPLICA, value: {{ quote .ordinal }}}
        {{- else if eq .role "mqtt-ingress" }}
        - name: CULVERT_INGRESS__REPLICA
          valueFrom:
            fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
        {{- end }}
        {{- with .pod.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if $isService }}
      ports:
        - {name: metrics, containerPort: 9464}
        {{- if eq .role "console" }}
        - {name: console, containerPort: 8080}
        {{- end }}
      {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
      {{ $probe }}:
        {{- merge (dict "httpGet" (dict "path" $path "port" "metrics")) (get $.pod $probe) | toYaml | nindent 8 }}
      {{- end }}
      {{- end }}
      resources:
        {{- toYaml .pod.resources | nindent 8 }}
      securityContext:
        {{- toYaml .pod.securityContext | nindent 8 }}
      volumeMounts:
        - {name: config, mountPath: /etc/culvert/config, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- if .secrets }}
        - {name: secrets, mountPath: /etc/culvert/secrets, readOnly: true}
        {{- end }}
        {{- if eq .role "mqtt-ingress" }}
        - {name: spool, mountPath: {{ .config.spool.dir }}}
        {{- end }}
        {{- with .pod.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - {name: config, configMap: {name: {{ $name }}-{{ .role }}}}
    - {name: tmp, emptyDir: {}}
    {{- with .secrets }}
    - name: secrets
      projected:
        defaultMode: 288 # 0440
        sources:
          {{- range . }}
          - secret: {name: {{ quote .name }}, items: [{key: {{ quote .key }}, path: {{ quote .path }}}]}
          {{- end }}
    {{- end }}
    {{- with .ordinal }}
    - {name: spool, persistentVolumeClaim: {claimName: spool-{{ $name }}-mqtt-ingress-{{ . }}}}
    {{- end }}
    {{- with .pod.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{/*
A Job cannot be changed, so its name follows its content. None is a hook: the services wait for
what they need by themselves, and a hook would wait for a database that the same release creates.
*/}}
{{- define "culvert.job" -}}
{{- $pod := include "culvert.pod" (set . "restartPolicy" "Never") -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "culvert.metadata" (list .root (.component | default .role) .ordinal (print $pod .pod.id | sha256sum | trunc 8)) | nindent 2 }}
spec:
  backoffLimit: {{ .retries }}
  template:
    {{- $pod | nindent 4 }}
{{- end -}}
