{{- $plan := dict "root" $ "role" "check" "args" (list "check") "restartPolicy" "Never" }}
{{- include "culvert.plan" $plan }}
{{- $pod := include "culvert.pod" $plan | fromYaml }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $metadata := include "culvert.metadata" (list $ "check") | fromYaml }}
{{ include "culvert.configMap" $plan }}
---
apiVersion: v1
kind: Pod
{{ merge $pod (dict "metadata" (set $metadata "annotations" $hook)) | toYaml }}
