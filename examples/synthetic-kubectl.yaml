# Made-up nodes, as `kubectl get nodes -o yaml` prints them, less the fields that migtune does not read.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: whole
      labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/mig.strategy: mixed}
    status:
      allocatable: {cpu: "64", memory: 500Gi, pods: "110", nvidia.com/gpu: "4"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: mixed
      labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/mig.strategy: mixed}
    status:
      allocatable: {cpu: "64", memory: 500Gi, pods: "110", nvidia.com/mig-1g.10gb: "7"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: single
      labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB-MIG-3g.40gb, nvidia.com/mig.strategy: single}
    status:
      allocatable: {cpu: "64", memory: 500Gi, pods: "110", nvidia.com/gpu: "4"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: gke
      labels:
        cloud.google.com/gke-accelerator: nvidia-a100-80gb
        cloud.google.com/gke-gpu-partition-size: 2g.20gb
        cloud.google.com/gke-nodepool: slices
    spec:
      taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
    status:
      allocatable: {cpu: "24", memory: 300Gi, pods: "110", nvidia.com/gpu: "6"}
      conditions: [{type: Ready, status: "True"}]
