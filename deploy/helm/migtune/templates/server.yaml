{{- if .Values.server.enabled }}
{{- $own := .Values.server }}
{{- $name := include "migtune.name" . }}
{{- if and (gt (int $own.replicas) 1) (not $own.postgresSecret) }}
{{- fail "server.replicas above 1 needs server.postgresSecret" }}
{{- end }}
{{- $tokenSecret := include "migtune.tokenSecret" . }}
{{- if not $own.tokenSecret }}
# An upgrade keeps the token that the first install drew.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $tokenSecret }}
  labels: {{- include "migtune.labels" . | nindent 4 }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace $tokenSecret | dig "data" "token" (randAlphaNum 40 | b64enc) | quote }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-targets
  labels: {{- include "migtune.labels" . | nindent 4 }}
data:
  targets.yaml: {{ dict "targets" $own.targets | toJson | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "migtune.labels" . | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  strategy: {type: {{ empty $own.postgresSecret | ternary "Recreate" "RollingUpdate" }}}
  selector:
    matchLabels:
      {{- include "migtune.labels" . | nindent 6 }}
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        {{- include "migtune.labels" . | nindent 8 }}
        app.kubernetes.io/component: server
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: server
          {{- include "migtune.image" . | nindent 10 }}
          args: [serve, --listen, "0.0.0.0:9480", --targets, /config/targets.yaml]
          env:
            - {name: MIGTUNE_PROMETHEUS, value: {{ quote $own.prometheus }}}
            {{- if $own.postgresSecret }}
            - {name: MIGTUNE_HISTORY, valueFrom: {secretKeyRef: {name: {{ quote $own.postgresSecret }}, key: url}}}
            {{- else }}
            - {name: MIGTUNE_HISTORY, value: /data/migtune.db}
            - {name: SQLITE_TMPDIR, value: /data}
            {{- end }}
            {{- with $own.retention }}
            - {name: MIGTUNE_RETENTION, value: {{ quote . }}}
            {{- end }}
            - {name: MIGTUNE_TOKEN_FILE, value: /token/token}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: http, containerPort: 9480}]
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources: {{ toJson $own.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /config}
            {{- if not $own.postgresSecret }}
            - {name: data, mountPath: /data}
            {{- end }}
            - {name: token, mountPath: /token}
      volumes:
        - {name: config, configMap: {name: {{ $name }}-targets}}
        {{- if not $own.postgresSecret }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}}}
        {{- end }}
        - {name: token, secret: {secretName: {{ quote $tokenSecret }}}}
{{- if not $own.postgresSecret }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "migtune.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote $own.storage.size }}}}
  {{- with $own.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
