# A made-up fleet for synthetic-cluster.csv.
nodes:
  - name: a100-1
    gpu: A100-80GB
    count: 8
    cpus: 128
    memory: 1TiB
    gpus:                      # the first two; the other six have MIG off
      - {instances: [3g.40gb, 1g.10gb, 1g.10gb, 1g.10gb]}
      - {busy: true}
  - {name: h100-1, gpu: H100-SXM-80GB, count: 8}
