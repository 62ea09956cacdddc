{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "migtune.name" . }}
  labels: {{ merge (include "migtune.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "migtune.labels" . | nindent 6 }}
  endpoints:
    - {port: http, interval: {{ quote .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "migtune.name" . }}
  labels: {{ merge (include "migtune.labels" . | fromYaml) .Values.prometheusRule.labels | toJson }}
spec: {{- .Files.Get "files/rules.yaml" | replace "docs/runbook.md" .Values.prometheusRule.runbookUrl | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "migtune.name" . }}-dashboards
  labels: {{ merge (include "migtune.labels" . | fromYaml) .Values.dashboards.labels | toJson }}
data:
  {{- range $path, $content := .Files.Glob "files/*.json" }}
  migtune-{{ base $path }}: {{ toString $content | quote }}
  {{- end }}
{{- end }}
