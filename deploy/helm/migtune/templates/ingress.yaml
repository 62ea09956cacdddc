{{- $own := .Values.ingress | default dict }}
{{- if $own.enabled }}
{{- $name := include "migtune.name" . }}
{{- if not .Values.server.enabled }}
{{- fail "ingress.enabled needs server.enabled" }}
{{- end }}
{{- $host := required "ingress.enabled needs ingress.host, such as migtune.example.org" $own.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "migtune.labels" . | nindent 4 }}
  annotations: {{ include "migtune.map" $own.annotations }}
spec:
  {{- with $own.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with $own.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: http}}}}]
{{- if .Values.networkPolicy.enabled }}
{{- $controller := required "ingress.enabled needs ingress.controllerNamespace, or the NetworkPolicy would block the controller" $own.controllerNamespace }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-ingress
  labels: {{- include "migtune.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "migtune.labels" . | nindent 6 }}
      app.kubernetes.io/component: server
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote $controller }}}}}]
{{- end }}
{{- end }}
