# Build the image from deploy/Dockerfile, and push it where your cluster can pull it.
image:
  repository: migtune
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Turn it off to work from an existing dcgm-exporter alone.
exporter:
  enabled: true
  # The GPU Operator changes this label to evict the exporter while it repartitions or upgrades a node. Before 26.7 it
  # has no such label, so a second DaemonSet, *-exporter-old, follows dcgm-exporter's label on those nodes.
  # Without the Operator, set this label to null, and add one that your GPU nodes have.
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
  # The dcgm-exporter on the same node, from which the exporter takes the activity of an A100 or A30. The advice does
  # not need this if Prometheus scrapes dcgm-exporter. With the GPU Operator's setting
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
  # *-token. `helm template` and Argo CD cannot read that back, so each rendering draws a new one and restarts the server.
  tokenSecret: ""
  # Deletes runs older than this, such as 180d. Without it, all runs are kept.
  retention: ""
  # The entries of a targets file, such as {workload: "*/nightly-*", max_duration: 2h}. See docs/sizing.md.
  # The running server takes up a change within about two minutes.
  targets: []
  # What a whole GPU costs per hour, such as {currency: USD, A100-80GB: 2.50, default: 1}. A change restarts the server.
  prices: {}
  # Names that the server answers to, besides localhost, its pod's address, its Service's names and ingress.host.
  allowedHosts: []
  # These three also apply to the policy's pods.
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # The server's other flags, such as {name: MIGTUNE_TEAM_LABEL, value: team}. `migtune serve --help` lists them.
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

# Serves the pages and the API outside the cluster. They name every tenant's workloads.
ingress:
  enabled: false
  host: ""
  className: ""
  # The namespace of the ingress controller's pods. The NetworkPolicy lets it reach the server, and not the exporters.
  controllerNamespace: ""
  # The Secret with the host's certificate. Without one, the controller uses its default certificate.
  tlsSecret: ""
  # With `token`, every read needs the token for writes, inside the cluster too. A browser takes it as the password.
  # With `controller`, reads need no token, so the controller must sign users in, usually by the annotations below.
  authentication: token
  annotations: {}

# The namespaces that may reach migtune, besides the release's own and the one that server.prometheus names.
networkPolicy: {enabled: true, namespaces: [monitoring]}

# These two are left out of a cluster that has no Prometheus Operator.
# `discoverLabels` adds the labels that your Prometheus selects, if it is the only one in server.prometheus's namespace.
# Turn it off if your account may not list the Prometheus objects there. `helm template` and Argo CD discover nothing,
# so give them `labels`. kube-prometheus-stack selects {release: ITS_RELEASE}.
serviceMonitor: {enabled: true, interval: 30s, labels: {}, discoverLabels: true}
prometheusRule:
  enabled: true
  labels: {}
  discoverLabels: true
  # Where your copy of docs/runbook.md is served.
  runbookUrl: docs/runbook.md
# For the sidecar of Grafana's chart.
dashboards:
  enabled: true
  labels: {grafana_dashboard: "1"}
