{{- $site := dict "root" $ }}
{{- include "culvert.site" $site }}

{{- if and .Values.migrate.enabled (has "postgis-sink" $site.services) }}
{{- $plan := dict "root" $ "role" "migrate" "args" (list "migrate") "retries" 12 }}
{{- include "culvert.plan" $plan }}
---
{{ include "culvert.configMap" $plan }}
---
{{ include "culvert.job" $plan }}
{{- end }}

{{- if .Values.replay.enabled }}
{{- $args := list "replay" }}
{{- range $option, $value := pick .Values.replay "since" "until" "sensor" "offsets" "decode" "dryRun" }}
{{- if $value }}
{{- $args = append $args (print "--" (kebabcase $option) (kindIs "bool" $value | ternary "" (print "=" $value))) }}
{{- end }}
{{- end }}
{{- $plan := dict "root" $ "role" "replay" "args" $args "retries" 2 }}
{{- include "culvert.plan" $plan }}
---
{{ include "culvert.configMap" $plan }}
---
{{ include "culvert.job" $plan }}
{{- end }}

{{- if has "mqtt-ingress" $site.services }}
{{- range include "culvert.retired" $site | splitList " " | compact }}
{{- $plan := dict "root" $ "role" "mqtt-ingress" "component" "drain" "ordinal" . "retries" 100 }}
{{- include "culvert.plan" $plan }}
---
{{ include "culvert.job" $plan }}
{{- end }}
{{- end }}
