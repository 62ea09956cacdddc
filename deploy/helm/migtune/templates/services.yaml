{{- range $component, $port := dict "exporter" 9481 "server" 9480 }}
{{- if (get $.Values $component).enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "migtune.name" $ }}{{ if eq $component "exporter" }}-exporter{{ end }}
  labels: {{- include "migtune.labels" $ | nindent 4 }}
spec:
  selector:
    {{- include "migtune.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
  ports: [{name: http, port: {{ $port }}, targetPort: http}]
{{- end }}
{{- end }}
