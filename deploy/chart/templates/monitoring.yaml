{{- $labels := merge (dict) .Values.monitoring.labels (include "muster.labels" . | fromYaml) }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: muster
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/component: metrics
  endpoints:
  - port: metrics
    interval: 30s
    relabelings:
    - {targetLabel: job, replacement: {{ ternary "muster-shadow" "muster" .Values.shadow }}}
{{- end }}
{{- if and .Values.monitoring.alerts (not .Values.shadow) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: muster
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
