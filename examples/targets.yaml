# Targets for synthetic-cluster.csv. The first match wins.
targets:
  - {workload: "*/notebook", max_slowdown: 2}
  - {workload: chat/vllm, max_slowdown: 1.25, memory: 18GiB}
