{{/*
Takes (dict "root" $ "role" ROLE), where a role is a service, migrate, replay or check.
Adds what "culvert.site" does, with `config` made the role's own, and:
  pod      `defaults` under the role's own values
  secrets  the keys of Secrets to mount, each with its path
*/}}
{{- define "culvert.plan" -}}
{{- include "culvert.site" . -}}
{{- $plan := . -}}
{{- $values := .values -}}
{{- $config := .config -}}
{{- $own := get $values.services .role | default (get $values .role) | default dict -}}
{{- $_ := set . "pod" (mergeOverwrite (deepCopy $values.defaults) $own) -}}
{{- $_ := set . "secrets" list -}}
{{- $uses := get (dict
  "mqtt-ingress" (list "kafka" "sources")
  "normaliser" (list "kafka" "registry" "rebirths")
  "alerts" (list "kafka" "registry")
  "postgis-sink" (list "kafka" "registry" "database")
  "notifier" (list "kafka" "registry" "channels")
  "console" (list "kafka" "registry" "database" "console")
  "sensorthings-sink" (list "kafka" "registry" "sensorthings")
  "table-sink" (list "kafka" "database")
  "outbound" (list "database" "outbound")
  "migrate" (list "database")
  "replay" (list "kafka" "registry" "database")
  "check" (list "kafka" "registry" "database" "sources" "sensorthings")) .role -}}
{{- $login := dict "username" "username" "password" "password" -}}

{{- if eq .role "check" -}}
  {{/* `check` has one login, and cannot speak for a service that has its own. */}}
  {{- range $service, $section := dict "table-sink" "tables" "outbound" "outbound" -}}
    {{- if or (index $values.services $service).database (not (has $service $plan.services)) -}}
      {{- $_ := unset $config $section -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $brokers := dict -}}
{{- include "culvert.brokersByUse" (list $config $brokers) -}}
{{- $wanted := list -}}
{{- range $uses -}}{{- $wanted = concat $wanted (get $brokers . | default list) -}}{{- end -}}
{{- range $name := uniq $wanted | sortAlpha -}}
  {{- if eq $name "mqtt" -}}
    {{- include "culvert.connect" (list $plan "mqtt" $config.mqtt $values.mqtt $login) -}}
  {{- else if hasKey $values.brokers $name -}}
    {{- include "culvert.connect" (list $plan (print "broker-" $name) (get $config.brokers $name) (get $values.brokers $name) $login) -}}
  {{- end -}}
{{- end -}}
{{- if eq .role "check" -}}
  {{- range keys $config.brokers -}}
    {{- if not (has (lower .) (concat $brokers.sources $brokers.channels $brokers.outbound)) -}}
      {{- $_ := unset $config.brokers . -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- if has "kafka" $uses -}}
  {{- include "culvert.connect" (list $plan "kafka" $config.kafka $values.kafka (dict "password" "password")) -}}
  {{- if and $config.kafka.password_file (not $config.kafka.username) (not $config.kafka.username_file) -}}
    {{- $_ := set $config.kafka "username" $values.kafka.existingSecret -}}
  {{- end -}}
{{- else -}}
  {{- $_ := set $config "kafka" (pick $config.kafka "prefix") -}}
{{- end -}}
{{- if has "registry" $uses -}}
  {{- include "culvert.connect" (list $plan "registry" $config.schema_registry $values.schemaRegistry $login) -}}
{{- end -}}
{{- if has "sensorthings" $uses -}}
  {{- include "culvert.connect" (list $plan "sensorthings" $config.sensorthings $values.sensorthings $login) -}}
{{- end -}}
{{- if has "console" $uses -}}
  {{- include "culvert.connect" (list $plan "console" $config.console $values.console (dict "password" "password")) -}}
{{- else -}}
  {{- $_ := unset $config "console" -}}
{{- end -}}
{{- if and (has "database" $uses) (or (ne .role "check") (has "postgis-sink" .services)) -}}
  {{- $database := $own.database -}}
  {{- if not (or $database $values.database.url $values.database.existingSecret $config.database.url) -}}
    {{- $database = (index $values.services "postgis-sink").database -}}
  {{- end -}}
  {{- if $database -}}{{- $_ := unset $config.database "url" -}}{{- end -}}
  {{- include "culvert.connectDatabase" (list $plan ($database | default $values.database)) -}}
{{- else -}}
  {{- $_ := unset $config "database" -}}
{{- end -}}

{{- if has "channels" $uses -}}
  {{- include "culvert.connect" (list $plan "notifier" $config.notifier $values.notifier (dict "dead_man_url" "dead_man_url")) -}}
  {{- range $name, $channel := $values.notifier.channels -}}
    {{- include "culvert.connect" (list $plan (print "channel-" $name) (get $config.notifier.channels $name) $channel (dict "secret" "secret")) -}}
  {{- end -}}
{{- else -}}
  {{/* Others show each channel's lag, so they need its name, in a form that is valid with no secret. */}}
  {{- $_ := set $config "notifier" (pick $config.notifier "channels") -}}
  {{- range $name, $channel := $config.notifier.channels -}}
    {{- if not $channel.mqtt_topic -}}
      {{- $_ := set $config.notifier.channels $name (dict "alertmanager" "http://withheld.invalid") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if not $config.notifier.channels -}}{{- $_ := unset $config.notifier "channels" -}}{{- end -}}
{{- range $section, $settings := $config -}}
  {{- if not $settings -}}{{- $_ := unset $config $section -}}{{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes (list CONFIG RESULT), and puts in RESULT the brokers' names for each use of one. */}}
{{- define "culvert.brokersByUse" -}}
{{- $config := first . -}}
{{- $routes := $config.routes | default (list dict) -}}
{{- $users := dict
  "sources" (concat $routes (values ($config.tables | default dict)))
  "rebirths" $routes
  "channels" (values $config.notifier.channels)
  "outbound" (values ($config.outbound | default dict)) -}}
{{- range $use, $sections := $users -}}
  {{- $names := list -}}
  {{- $onlyWith := get (dict "rebirths" "rebirth" "channels" "mqtt_topic") $use -}}
  {{- range $sections -}}
    {{- if or (not $onlyWith) (get . $onlyWith) -}}
      {{- $names = append $names (.broker | default "mqtt" | lower) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set (last $) $use $names -}}
{{- end -}}
{{- end -}}

{{/*
Takes (list PLAN FOLDER SECTION CONNECTION DEFAULT_KEYS). Mounts the connection's secrets in the
folder, and names each file in the section of the configuration.
*/}}
{{- define "culvert.connect" -}}
{{- $plan := index . 0 -}}{{- $folder := index . 1 -}}{{- $section := index . 2 -}}{{- $connection := index . 3 -}}
{{- $files := dict -}}
{{- with $connection.existingSecret -}}
  {{- $usual := $connection.username | empty | ternary (last $) (omit (last $) "username") -}}
  {{- range $setting, $key := $connection.keys | default $usual -}}
    {{- $_ := set $files $setting (dict "name" $connection.existingSecret "key" $key) -}}
  {{- end -}}
{{- end -}}
{{- with $connection.caSecret -}}
  {{- $_ := set $files "ca" (dict "name" . "key" ($connection.caKey | default "ca.crt")) -}}
{{- end -}}
{{- with $connection.certSecret -}}
  {{- $_ := set $files "cert" (dict "name" . "key" "tls.crt") -}}
  {{- $_ := set $files "key" (dict "name" . "key" "tls.key") -}}
{{- end -}}
{{- with $connection.username -}}{{- $_ := set $section "username" . -}}{{- end -}}
{{- range $setting, $file := $files -}}
  {{- $_ := set $file "path" (print $folder "/" $setting) -}}
  {{- $_ := set $file "setting" $setting -}}
  {{- $_ := set $plan "secrets" (append $plan.secrets $file) -}}
  {{- $_ := set (unset $section $setting) (print $setting "_file") (print "/etc/culvert/secrets/" $file.path) -}}
{{- end -}}
{{- end -}}

{{/* Takes (list PLAN CONNECTION). PostgreSQL's TLS files are named in its URL. */}}
{{- define "culvert.connectDatabase" -}}
{{- $plan := first . -}}{{- $connection := last . -}}{{- $section := $plan.config.database -}}
{{- include "culvert.refuseSecrets" $connection -}}
{{- with $connection.url -}}{{- $_ := set $section "url" . -}}{{- end -}}
{{- $usual := $section.url | empty | ternary (dict "url" "uri") (dict "password" "password") -}}
{{- include "culvert.connect" (list $plan "database" $section $connection $usual) -}}
{{- $_ := required (print $plan.role " needs database.url or database.existingSecret") (or $section.url $section.url_file) -}}
{{- $parameters := list -}}
{{- range $setting, $parameter := dict "ca_file" "sslrootcert" "cert_file" "sslcert" "key_file" "sslkey" -}}
  {{- with get $section $setting -}}{{- $parameters = append $parameters (print $parameter "=" .) -}}{{- end -}}
  {{- $_ := unset $section $setting -}}
{{- end -}}
{{- if $parameters -}}
  {{- $url := required "A database's TLS files need its url in the values; existingSecret then gives the password" $section.url -}}
  {{- if not (contains "sslmode=" $url) -}}{{- $parameters = append $parameters "sslmode=verify-full" -}}{{- end -}}
  {{- $_ := set $section "url" (print $url (contains "?" $url | ternary "&" "?") (join "&" $parameters)) -}}
{{- end -}}
{{- end -}}
