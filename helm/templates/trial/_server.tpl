{{- define "culvert.trialValues" -}}
{{- $name := print (include "culvert.name" .) "-trial" -}}
mqtt: {url: "mqtt://{{ $name }}-mosquitto:1883"}
kafka: {brokers: "{{ $name }}-kafka.{{ .Release.Namespace }}.svc:9092"}
database: {url: "postgresql://culvert@{{ $name }}-postgis:5432/culvert", existingSecret: {{ $name }}}
console: {existingSecret: {{ .Values.console.existingSecret | default $name }}}
{{- end -}}

{{/*
Takes a dict of root, server, user, port, memory, data and config (where its volume and its
ConfigMap go), and container (further fields of it).
*/}}
{{- define "culvert.trialServer" -}}
{{- $component := list .root (print "trial-" .server) -}}
{{- $values := get .root.Values.trial .server -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "culvert.metadata" $component | nindent 2 }}
spec:
  clusterIP: None
  # Kafka calls itself by this name as it starts.
  publishNotReadyAddresses: true
  ports:
    - {name: {{ .server }}, port: {{ .port }}}
  selector:
    {{- include "culvert.selector" $component | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "culvert.metadata" $component | nindent 2 }}
spec:
  serviceName: {{ include "culvert.name" .root }}-trial-{{ .server }}
  replicas: 1
  selector:
    matchLabels:
      {{- include "culvert.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "culvert.selector" $component | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ .user }}
        runAsGroup: {{ .user }}
        fsGroup: {{ .user }}
        # PostgreSQL refuses a data directory that its group may write to.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .server }}
          image: {{ quote $values.image }}
          ports:
            - {name: {{ .server }}, containerPort: {{ .port }}}
          readinessProbe: {tcpSocket: {port: {{ .port }}}}
          resources: {requests: {cpu: 50m, memory: {{ .memory }}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: {{ .data }}}
            {{- with .config }}
            - {name: config, mountPath: {{ . }}, readOnly: true}
            {{- end }}
          {{- with .container }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
      {{- if .config }}
      volumes:
        - {name: config, configMap: {name: {{ include "culvert.name" .root }}-trial-{{ .server }}}}
      {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $values.size }}}}
        {{- with .root.Values.trial.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- end -}}
