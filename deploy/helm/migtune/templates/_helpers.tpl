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

{{/*
A free-form map as JSON, without its nulls. Helm leaves a null in place where it finds no default to remove, and
Kubernetes would read it as an empty label or a quantity of zero.
*/}}
{{- define "migtune.map" -}}
{{- $kept := dict }}
{{- range $key, $value := . }}
{{- if kindIs "map" $value }}
{{- $_ := set $kept $key (include "migtune.map" $value | fromJson) }}
{{- else if not (kindIs "invalid" $value) }}
{{- $_ := set $kept $key $value }}
{{- end }}
{{- end }}
{{- toJson $kept }}
{{- end }}

{{/* Where the server's pods and the policy's may run. */}}
{{- define "migtune.placement" -}}
nodeSelector: {{ include "migtune.map" .Values.server.nodeSelector }}
tolerations: {{ .Values.server.tolerations | default list | toJson }}
{{- with .Values.server.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* Not empty if reads need the token. Only the word `controller` opens them, so a missing value does not. */}}
{{- define "migtune.isPrivate" -}}
{{- $ingress := .Values.ingress | default dict }}
{{- if and $ingress.enabled (ne (toString $ingress.authentication) "controller") }}true{{ end }}
{{- end }}

{{/* Not empty if the exporter selects the label that the GPU Operator has had only since 26.7. */}}
{{- define "migtune.hasOldExporter" -}}
{{- $selected := get (.Values.exporter.nodeSelector | default dict) "nvidia.com/gpu.deploy.client" }}
{{- if and .Values.exporter.enabled (eq (toString $selected) "true") }}true{{ end }}
{{- end }}

{{/* The namespace of the Service that server.prometheus names. Empty if its host is not written as a Service's. */}}
{{- define "migtune.prometheusNamespace" -}}
{{- $host := (.Values.server.prometheus | default "" | urlParse).hostname | lower }}
{{- if regexMatch `^[a-z0-9-]+\.[a-z0-9-]+(\.svc(\..*)?)?$` $host }}
{{- index (splitList "." $host) 1 }}
{{- else if regexMatch `^[a-z0-9-]+$` $host }}
{{- .Release.Namespace }}
{{- end }}
{{- end }}

{{/* The namespaces that may reach the server and the exporters, as JSON. */}}
{{- define "migtune.admittedNamespaces" -}}
{{- $implied := list .Release.Namespace (include "migtune.prometheusNamespace" .) }}
{{- concat (.Values.networkPolicy.namespaces | default list) $implied | compact | uniq | toJson }}
{{- end }}

{{/*
Takes the root and one of the Prometheus Operator's kinds. Not empty if the cluster is known to lack that kind.
`helm template` knows no kinds at all, not even Deployment, and must leave nothing out.
*/}}
{{- define "migtune.clusterLacks" -}}
{{- $known := .root.Capabilities.APIVersions }}
{{- if and ($known.Has "apps/v1/Deployment") (not ($known.Has (print "monitoring.coreos.com/v1/" .kind))) }}true{{ end }}
{{- end }}

{{/*
Takes the root, the `own` values of a ServiceMonitor or a PrometheusRule, and the field of a Prometheus that is its
`selector`. Gives the labels that make Prometheus select it, as JSON. Those in the values outrank those discovered.
*/}}
{{- define "migtune.selectedLabels" -}}
{{- $labels := include "migtune.map" .own.labels | fromJson }}
{{- $namespace := include "migtune.prometheusNamespace" .root }}
{{- if and .own.discoverLabels $namespace (.root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus") }}
{{- $found := (lookup "monitoring.coreos.com/v1" "Prometheus" $namespace "").items | default list }}
{{- if eq (len $found) 1 }}
{{- $labels = merge $labels (first $found | dig "spec" .selector "matchLabels" dict) }}
{{- end }}
{{- end }}
{{- toJson $labels }}
{{- end }}
