{{- $own := .Values.networkPolicy }}
{{- if $own.enabled }}
# The server and the exporters name every tenant's workloads, so only these namespaces may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "migtune.name" . }}
  labels: {{- include "migtune.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "migtune.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ include "migtune.admittedNamespaces" . }}}
{{- end }}
