{{- $monitor := .Values.serviceMonitor | default dict }}
{{- if and $monitor.enabled (not (include "migtune.clusterLacks" (dict "root" . "kind" "ServiceMonitor"))) }}
{{- $labels := include "migtune.selectedLabels" (dict "root" . "own" $monitor "selector" "serviceMonitorSelector") | fromJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "migtune.name" . }}
  labels: {{ merge (include "migtune.labels" . | fromYaml) $labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "migtune.labels" . | nindent 6 }}
  endpoints:
    {{- $interval := $monitor.interval | default "30s" }}
    {{- if include "migtune.isPrivate" . }}
    # Only the server is sent its token.
    - port: http
      interval: {{ quote $interval }}
      honorLabels: true
      authorization: {credentials: {name: {{ include "migtune.tokenSecret" . | quote }}, key: token}}
      relabelings: [{action: keep, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], regex: server}]
    - port: http
      interval: {{ quote $interval }}
      honorLabels: true
      relabelings: [{action: drop, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], regex: server}]
    {{- else }}
    - {port: http, interval: {{ quote $interval }}, honorLabels: true}
    {{- end }}
{{- end }}
{{- $rule := .Values.prometheusRule | default dict }}
{{- if and $rule.enabled (not (include "migtune.clusterLacks" (dict "root" . "kind" "PrometheusRule"))) }}
{{- $labels := include "migtune.selectedLabels" (dict "root" . "own" $rule "selector" "ruleSelector") | fromJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "migtune.name" . }}
  labels: {{ merge (include "migtune.labels" . | fromYaml) $labels | toJson }}
spec: {{- .Files.Get "files/rules.yaml" | replace "docs/runbook.md" ($rule.runbookUrl | default "docs/runbook.md") | nindent 2 }}
{{- end }}
{{- if (.Values.dashboards).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "migtune.name" . }}-dashboards
  labels: {{ merge (include "migtune.labels" . | fromYaml) (include "migtune.map" .Values.dashboards.labels | fromJson) | toJson }}
data:
  {{- range $path, $content := .Files.Glob "files/*.json" }}
  migtune-{{ base $path }}: {{ toString $content | quote }}
  {{- end }}
{{- end }}
