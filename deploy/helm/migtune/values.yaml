# Build the image from deploy/Dockerfile, and push it where your cluster can pull it.
image:
  repository: migtune
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Turn it off to work from an existing dcgm-exporter alone.
exporter:
  enabled: true
  # The GPU Operator (26.7 and later) takes this label off a node while it repartitions or upgrades it.
  # With an earlier one, set it to null and add nvidia.com/gpu.present: "true".
  nodeSelector:
    nvidia.com/gpu.deploy.client: "true"
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  runtimeClassName: nvidia
  # For the GPU Operator's NRI mode, which has no runtime class. It grants GPUs by an annotation, in the Operator's namespace.
  nri: false
  podAnnotations: {}
  # Makes the container privileged, and mounts the host's /dev/nvidia-caps. Otherwise container toolkit 1.18 gives it no
  # GPM or process lists under MIG, and no slice that is cut after it starts. Turn it off if no GPU has MIG on.
  migMonitor: true
  # Shares the host's PIDs, for per-job memory, MIGTUNE_WORKLOAD and MIGTUNE_TARGET. Pods are known without it.
  hostProcesses: true
  podResourcesDir: /var/lib/kubelet/pod-resources
  # For A100 and A30: the dcgm-exporter on the same node. With the GPU Operator's setting
  # dcgmExporter.service.internalTrafficPolicy=Local, that is http://nvidia-dcgm-exporter.gpu-operator:9400.
  # For one on the host's network, it is http://$(HOST_IP):9400.
  dcgmExporter: ""
  env: []
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}

server:
  enabled: true
  prometheus: http://prometheus-operated.monitoring:9090
  # More than one needs PostgreSQL.
  replicas: 1
  # A Secret whose key `url` is a postgres:// URL. Without one, the history is SQLite on a volume.
  postgresSecret: ""
  storage: {size: 5Gi, className: ""}
  # A Secret whose key `token` is the bearer token for writes. Without one, the chart makes its own, named
  # *-token. Give one under `helm template` or Argo CD, which would make a new token each time.
  tokenSecret: ""
  # Deletes runs older than this, such as 180d. Without it, all runs are kept.
  retention: ""
  # The entries of a targets file.
  targets: []
  env: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# Installs the admission policies, and renews their advice. See docs/policy.md.
policy:
  enabled: false
  mode: advise
  trials: false
  schedule: "*/10 * * * *"
  # How long the advice applies if renewals stop.
  validFor: 1h
  # Deletes a Deployment's or StatefulSet's pod that is stuck on its slice. The renewal then may list and delete any pod.
  deleteStuckPods: false

# Besides the release's own, the namespaces that may reach migtune. List that of Prometheus, and of any ingress.
networkPolicy: {enabled: true, namespaces: [monitoring]}

# These two need the Prometheus Operator. kube-prometheus-stack selects those with `labels: {release: ITS_RELEASE}`.
serviceMonitor: {enabled: true, interval: 30s, labels: {}}
prometheusRule:
  enabled: true
  labels: {}
  # Where your copy of docs/runbook.md is served.
  runbookUrl: docs/runbook.md
# For the sidecar of Grafana's chart.
dashboards:
  enabled: true
  labels: {grafana_dashboard: "1"}
