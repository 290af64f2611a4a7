{{/*
A template returns only text, so this and "culvert.plan" fill in the dict that they are given.

Takes (dict "root" $), and adds what holds for the whole installation:
  values    .Values, pointed at the trial's servers if there are any
  config    culvert.toml, with the addresses from the values and no credentials
  services  the names of those that run
*/}}
{{- define "culvert.site" -}}
{{- $values := deepCopy .root.Values -}}
{{- if $values.trial.enabled -}}
  {{- $_ := mergeOverwrite $values (include "culvert.trialValues" .root | fromYaml) -}}
{{- end -}}
{{- $given := fromToml $values.config -}}
{{- with $given.Error -}}{{- fail (print "config is not TOML: " .) -}}{{- end -}}
{{- $config := dict "log" (dict "format" "json") "kafka" (dict "prefix" "culvert") -}}
{{- range list "mqtt" "brokers" "database" "schema_registry" "sensorthings" "console" "ingress" "http" "spool" -}}
  {{- $_ := set $config . dict -}}
{{- end -}}
{{- $_ := set $config "notifier" (dict "channels" dict) -}}
{{- $_ := mergeOverwrite $config $given -}}

{{- range $key, $value := pick $values.kafka "brokers" "prefix" -}}
  {{- if $value -}}{{- $_ := set $config.kafka $key $value -}}{{- end -}}
{{- end -}}
{{- range $section, $connection := dict "mqtt" $values.mqtt "schema_registry" $values.schemaRegistry "sensorthings" $values.sensorthings -}}
  {{- with $connection.url -}}{{- $_ := set (get $config $section) "url" . -}}{{- end -}}
{{- end -}}
{{- range $name, $broker := $values.brokers -}}
  {{- $_ := set $config.brokers $name (merge (pick $broker "url") (get $config.brokers $name | default dict)) -}}
{{- end -}}
{{- range $name, $_ := $values.notifier.channels -}}
  {{- $_ := set $config.notifier.channels $name (get $config.notifier.channels $name | default dict) -}}
{{- end -}}
{{- $_ := set $config.ingress "replicas" (index $values.services "mqtt-ingress" "replicas" | int) -}}
{{- $_ := set $config.http "listen" "0.0.0.0:9464" -}}
{{- $_ := set $config.spool "dir" "/var/lib/culvert" -}}
{{- $_ := set $config.console "listen" "0.0.0.0:8080" -}}

{{- $_ := required "Set kafka.brokers, or start from values-trial.yaml" $config.kafka.brokers -}}
{{- $_ := required "Set mqtt.url, or start from values-trial.yaml" (or $config.mqtt.url $config.brokers | default nil) -}}
{{- range concat (values (pick $config "mqtt" "kafka" "database" "schema_registry" "sensorthings" "console")) (values $config.brokers) (values $config.notifier.channels) -}}
  {{- include "culvert.refuseSecrets" . -}}
{{- end -}}

{{- $isConfigured := dict
  "mqtt-ingress" true "normaliser" true "alerts" true "postgis-sink" true
  "notifier" (or $config.notifier.channels $config.notifier.dead_man_url $values.notifier.existingSecret)
  "console" (or $values.console.existingSecret $config.console.user_header $config.console.password_file)
  "sensorthings-sink" $config.sensorthings.url
  "table-sink" $config.tables
  "outbound" $config.outbound -}}
{{- $needs := dict
  "notifier" "a channel in `config`"
  "console" "console.existingSecret, or console.user_header in `config`"
  "sensorthings-sink" "sensorthings.url"
  "table-sink" "a [tables.NAME] section in `config`"
  "outbound" "an [outbound.NAME] section in `config`" -}}
{{- $services := list -}}
{{- range $name, $service := $values.services -}}
  {{- if not (get $isConfigured $name) -}}
    {{- if $service.enabled -}}{{- fail (print $name " needs " (get $needs $name)) -}}{{- end -}}
  {{- else if dig "enabled" true $service -}}
    {{- $services = append $services $name -}}
  {{- end -}}
{{- end -}}
{{- $_ := set . "values" $values -}}
{{- $_ := set . "config" $config -}}
{{- $_ := set . "services" $services -}}
{{- end -}}

{{- define "culvert.refuseSecrets" -}}
{{- if or .password .token .secret (regexMatch "://[^/@]*:[^/@]*@|[?& ]password=" (.url | default "")) -}}
  {{- fail "A password, token or secret in `config` or in a url would be stored in a ConfigMap. Use existingSecret" -}}
{{- end -}}
{{- end -}}

{{/* Takes a site. The ordinals of ingress that are gone and have left a volume, between spaces. */}}
{{- define "culvert.retired" -}}
{{- $ingress := index .values.services "mqtt-ingress" -}}
{{- $ordinals := toStrings $ingress.retired -}}
{{- $prefix := print "spool-" (include "culvert.name" .root) "-mqtt-ingress-" -}}
{{- range (lookup "v1" "PersistentVolumeClaim" .root.Release.Namespace "").items -}}
  {{- $ordinal := trimPrefix $prefix .metadata.name -}}
  {{- if and (hasPrefix $prefix .metadata.name) (regexMatch "^[0-9]+$" $ordinal) (not .metadata.deletionTimestamp) -}}
    {{- $ordinals = append $ordinals $ordinal -}}
  {{- end -}}
{{- end -}}
{{- range uniq $ordinals | sortAlpha -}}
  {{- if ge (int .) (int $ingress.replicas) }} {{ . }}{{ end -}}
{{- end -}}
{{- end -}}
