{{- /* Templates rather than the chart's crds/ folder, which Helm never upgrades. */}}
{{- $on := include "muster.features" . | fromYaml }}
{{- $wanted := dict "kueue.x-k8s.io" (and $on.writes .Values.crds.kueue) "muster.dev" .Values.crds.muster }}
{{- $converts := or $on.v1beta1 (include "muster.convertsAlready" .) }}
{{- range $name, $spec := .Files.Get "generated/crds.json" | fromJson }}
{{- if get $wanted $spec.group }}
{{- if not $on.v1beta1 }}
{{- range $spec.versions }}
{{- if eq .name "v1beta1" }}
{{- $_ := set . "served" false }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $converts }}
{{- $_ := unset $spec "conversion" }}
{{- else if $spec.conversion }}
{{- $_ := set $spec.conversion.webhook.clientConfig.service "namespace" $.Release.Namespace }}
{{- end }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
  annotations:
    # Deleting a CRD deletes every object of its kind.
    helm.sh/resource-policy: keep
    {{- if and $on.certManager $spec.conversion }}
    {{- include "muster.injectCa" $ | nindent 4 }}
    {{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
