{{- if .Values.server.enabled }}
{{- $own := .Values.server }}
{{- $name := include "migtune.name" . }}
{{- if and (gt (int $own.replicas) 1) (not $own.postgresSecret) }}
{{- fail "server.replicas above 1 needs server.postgresSecret" }}
{{- end }}
{{- $tokenSecret := include "migtune.tokenSecret" . }}
{{- $prices := include "migtune.map" $own.prices | fromJson }}
{{- /* The server reads these only as it starts, so a change must replace its pods. It rereads the targets by itself. */}}
{{- $readAtStart := dict "prices" $prices }}
{{- if not $own.tokenSecret }}
{{- $token := lookup "v1" "Secret" .Release.Namespace $tokenSecret | dig "data" "token" (randAlphaNum 40 | b64enc) }}
{{- $_ := set $readAtStart "token" $token }}
# An upgrade keeps the token that the first install drew.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $tokenSecret }}
  labels: {{- include "migtune.labels" . | nindent 4 }}
data:
  token: {{ quote $token }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
  labels: {{- include "migtune.labels" . | nindent 4 }}
data:
  targets.yaml: {{ dict "targets" ($own.targets | default list) | toJson | quote }}
  {{- with $prices }}
  prices.yaml: {{ toJson . | quote }}
  {{- end }}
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
      annotations: {migtune/read-at-start: {{ toJson $readAtStart | sha256sum | quote }}}
    spec:
      {{- include "migtune.placement" . | nindent 6 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: server
          {{- include "migtune.image" . | nindent 10 }}
          {{- /* Were any name answered, a web page could read the report through a port-forward, by DNS rebinding. */}}
          {{- $service := printf "%s.%s" $name .Release.Namespace }}
          {{- $hosts := list "localhost" "127.0.0.1" "[::1]" "$(POD_IP)" "[$(POD_IP)]" }}
          {{- $hosts = concat $hosts (list $name $service (print $service ".svc") (print $service ".svc.cluster.local")) }}
          {{- if (.Values.ingress).enabled }}
          {{- $hosts = append $hosts .Values.ingress.host }}
          {{- end }}
          args:
            - serve
            - --listen=0.0.0.0:9480
            - {{ concat $hosts ($own.allowedHosts | default list) | join "," | print "--allowed-host=" | quote }}
            - --targets=/config/targets.yaml
            {{- if $prices }}
            - --prices=/config/prices.yaml
            {{- end }}
            {{- if include "migtune.isPrivate" . }}
            - --private
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with $own.prometheus }}
            - {name: MIGTUNE_PROMETHEUS, value: {{ quote . }}}
            {{- end }}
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
          resources: {{ include "migtune.map" $own.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /config}
            {{- if not $own.postgresSecret }}
            - {name: data, mountPath: /data}
            {{- end }}
            - {name: token, mountPath: /token}
      volumes:
        - {name: config, configMap: {name: {{ $name }}-config}}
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
  resources: {requests: {storage: {{ required "without server.postgresSecret, the history needs server.storage.size" ($own.storage).size | quote }}}}
  {{- with $own.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
