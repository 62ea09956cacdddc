{{- $own := .Values.policy | default dict }}
{{- $name := printf "%s-policy" (include "migtune.name" . | trunc 45 | trimSuffix "-") }}
{{- $server := printf "http://%s:9480" (include "migtune.name" .) }}
{{- if $own.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}}
rules:
  - apiGroups: [migtune.x-k8s.io]
    resources: [advices]
    resourceNames: [migtune-policy]
    verbs: [create, patch{{ if $own.deleteStuckPods }}, get{{ end }}]
{{- if $own.deleteStuckPods }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules: [{apiGroups: [""], resources: [pods], verbs: [list, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  labels: {{- include "migtune.labels" . | nindent 4 }}
spec:
  schedule: {{ required "the policy needs policy.schedule" $own.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 580
      template:
        # If kube-state-metrics shows this label, the server knows that it would show the policy's mark too.
        metadata: {labels: {migtune/applied: none}}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          {{- include "migtune.placement" . | nindent 10 }}
          imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: renew
              {{- include "migtune.image" . | nindent 14 }}
              command: [sh, -c, {{ .Files.Get "files/renew-policy.sh" | quote }}]
              env:
                - {name: SERVER, value: {{ quote $server }}}
                - name: QUERY
                  value: "for=kubernetes&output=resource&namespace={{ .Release.Namespace }}&mode={{ $own.mode }}&trials={{ $own.trials | default false }}&valid_for={{ $own.validFor | default "1h" }}"
                - {name: TOKEN_FILE, value: /token/token}
                - {name: API, value: "https://kubernetes.default.svc"}
                - {name: NAMESPACE, value: {{ quote .Release.Namespace }}}
                - {name: DELETE_STUCK_PODS, value: {{ $own.deleteStuckPods | default false | quote }}}
                - {name: ACCOUNT, value: /var/run/secrets/kubernetes.io/serviceaccount}
              resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: {{ empty $own.deleteStuckPods | ternary "64Mi" "512Mi" }}}}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts: [{name: token, mountPath: /token}]
          volumes: [{name: token, secret: {secretName: {{ include "migtune.tokenSecret" . | quote }}}}]
{{- else if lookup "batch/v1" "CronJob" .Release.Namespace $name }}
# This upgrade removes the policy. The server is told, or it would alert that renewals have stopped.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-off
  annotations: {helm.sh/hook: post-upgrade, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
spec:
  template:
    spec:
      restartPolicy: Never
      {{- include "migtune.placement" . | nindent 6 }}
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: report
          {{- include "migtune.image" . | nindent 10 }}
          # A server that is down must not fail the upgrade, which Helm might then roll back.
          command:
            - sh
            - -c
            - >-
              printf 'Authorization: Bearer %s' "$(cat /token/token)" | curl --fail --silent --show-error --header @-
              --retry 5 --retry-all-errors --max-time 10 --request POST '{{ $server }}/renewals?for=kubernetes&mode=off' || true
          resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 64Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: token, mountPath: /token}]
      volumes: [{name: token, secret: {secretName: {{ include "migtune.tokenSecret" . | quote }}}}]
{{- end }}
