{{- $installed := dict "server" .Values.server.enabled "exporter" .Values.exporter.enabled "exporter-old" (include "migtune.hasOldExporter" .) }}
{{- range $component, $isInstalled := $installed }}
{{- if $isInstalled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "migtune.name" $ }}{{ if ne $component "server" }}-{{ $component }}{{ end }}
  labels: {{- include "migtune.labels" $ | nindent 4 }}
spec:
  selector:
    {{- include "migtune.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
  ports: [{name: http, port: {{ eq $component "server" | ternary 9480 9481 }}, targetPort: http}]
{{- end }}
{{- end }}
