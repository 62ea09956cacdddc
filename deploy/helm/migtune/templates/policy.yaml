{{- $own := .Values.policy }}
{{- if $own.enabled }}
{{- $name := printf "%s-policy" (include "migtune.name" . | trunc 45 | trimSuffix "-") }}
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
  schedule: {{ $own.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 580
      template:
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
          securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: renew
              {{- include "migtune.image" . | nindent 14 }}
              command: [sh, -c, {{ .Files.Get "files/renew-policy.sh" | quote }}]
              env:
                - name: POLICY_URL
                  value: "http://{{ include "migtune.name" . }}:9480/policy?for=kubernetes&output=resource&namespace={{ .Release.Namespace }}&mode={{ $own.mode }}&trials={{ $own.trials }}"
                - {name: API, value: "https://kubernetes.default.svc"}
                - {name: NAMESPACE, value: {{ quote .Release.Namespace }}}
                - {name: DELETE_STUCK_PODS, value: {{ $own.deleteStuckPods | quote }}}
                - {name: ACCOUNT, value: /var/run/secrets/kubernetes.io/serviceaccount}
              resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: {{ $own.deleteStuckPods | ternary "512Mi" "64Mi" }}}}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
