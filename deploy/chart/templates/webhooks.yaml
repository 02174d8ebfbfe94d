{{- $on := include "muster.features" . | fromYaml }}
{{- if $on.webhooks }}
{{- $variant := ternary "allJobs" "labelledJobs" (dig "manageJobsWithoutQueueName" false .Values.config) }}
{{- $unwanted := list }}
{{- range (include "muster.frameworks" . | fromYaml).disabled }}
{{- $unwanted = append $unwanted (print .group "/" .plural) }}
{{- end }}
{{- $selectors := include "muster.namespaceSelectors" . | fromYaml }}
{{- range $configuration := get (.Files.Get "generated/webhooks.yaml" | fromYaml) $variant }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ .metadata.name }}
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
  {{- if $on.certManager }}
  annotations:
    {{- include "muster.injectCa" $ | nindent 4 }}
  {{- end }}
webhooks:
{{- range $hook := .webhooks }}
{{- $rules := list }}
{{- range $rule := $hook.rules }}
{{- $resources := list }}
{{- range $rule.resources }}
{{- if not (has (print (first $rule.apiGroups) "/" .) $unwanted) }}
{{- $resources = append $resources . }}
{{- end }}
{{- end }}
{{- if $resources }}
{{- $rules = append $rules (set $rule "resources" $resources) }}
{{- end }}
{{- end }}
{{- $_ := set $hook "rules" $rules }}
{{- $_ = set $hook "namespaceSelector" (get $selectors $hook.namespaceSelector) }}
{{- $_ = set $hook.clientConfig.service "namespace" $.Release.Namespace }}
{{ list $hook | toYaml }}
{{- end }}
{{- end }}
{{- end }}
