{{- define "migtune.name" -}}
{{ contains "migtune" .Release.Name | ternary .Release.Name (printf "%s-migtune" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "migtune.labels" -}}
app.kubernetes.io/name: migtune
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "migtune.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "migtune.tokenSecret" -}}
{{ .Values.server.tokenSecret | default (printf "%s-token" (include "migtune.name" .)) }}
{{- end }}
