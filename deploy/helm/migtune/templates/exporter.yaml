{{- $own := .Values.exporter }}
{{- $components := list }}
{{- if $own.enabled }}
{{- $components = list "exporter" }}
{{- end }}
{{- /*
One DaemonSet with a node affinity could cover both kinds of node. But before the GPU Operator repartitions a node, it
waits only for the pods that have its label in their nodeSelector.
*/}}
{{- if include "migtune.hasOldExporter" . }}
{{- $components = append $components "exporter-old" }}
{{- end }}
{{- range $component := $components }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "migtune.name" $ }}-{{ $component }}
  labels: {{- include "migtune.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "migtune.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "migtune.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      {{- $grant := empty $own.nri | ternary (dict) (dict "nvidia.cdi.k8s.io/container.exporter" "management.nvidia.com/gpu=all") }}
      annotations: {{ merge $grant (include "migtune.map" $own.podAnnotations | fromJson) | toJson }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostPID: {{ $own.hostProcesses | default false }}
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      {{- if eq $component "exporter" }}
      nodeSelector: {{ include "migtune.map" $own.nodeSelector }}
      {{- else }}
      {{- $others := omit $own.nodeSelector "nvidia.com/gpu.deploy.client" }}
      nodeSelector: {{ include "migtune.map" (set $others "nvidia.com/gpu.deploy.dcgm-exporter" "true") }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}]}]
      {{- end }}
      tolerations: {{ toJson $own.tolerations }}
      {{- with and (not $own.nri) $own.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: exporter
          {{- include "migtune.image" $ | nindent 10 }}
          args: [exporter, --listen, "0.0.0.0:9481", --kubelet-socket, /pod-resources/kubelet.sock]
          env:
            - {name: MIGTUNE_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- if $own.migMonitor }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            {{- end }}
            {{- with $own.dcgmExporter }}
            - {name: MIGTUNE_DCGM_EXPORTER, value: {{ quote . }}}
            {{- end }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: http, containerPort: 9481}]
          livenessProbe: {httpGet: {path: /healthz, port: http}}
          resources: {{ include "migtune.map" $own.resources }}
          securityContext:
            # The kubelet's socket belongs to root.
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $own.migMonitor }}
            privileged: true
            {{- else }}
            capabilities:
              drop: [ALL]
              {{- if $own.hostProcesses }}
              add: [SYS_PTRACE, DAC_READ_SEARCH]
              {{- end }}
            {{- end }}
          volumeMounts:
            - {name: pod-resources, mountPath: /pod-resources, readOnly: true}
            {{- if $own.migMonitor }}
            - {name: mig-devices, mountPath: /dev/nvidia-caps}
            {{- end }}
      volumes:
        - {name: pod-resources, hostPath: {path: {{ required "the exporter needs exporter.podResourcesDir" $own.podResourcesDir | quote }}, type: Directory}}
        {{- if $own.migMonitor }}
        # Each slice has device files here. The toolkit copies only those that exist when the container starts.
        - {name: mig-devices, hostPath: {path: /dev/nvidia-caps, type: DirectoryOrCreate}}
        {{- end }}
{{- end }}
