# Made-up series. Run with: promtool test rules rules/tests.yaml
rule_files: [migtune.rules.yaml]
tests:
  - name: a busy small slice does not hide an idle large one
    interval: 1m
    input_series:
      - {series: 'migtune_gpu_info{gpu_uuid="a",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="a",gpu_instance="1",profile="3g"}', values: 0.75x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="a",gpu_instance="1",profile="3g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="a",gpu_instance="1",profile="3g"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="a",gpu_instance="1",profile="3g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="a",gpu_instance="1",profile="3g"}', values: 0x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="a",gpu_instance="2",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="a",gpu_instance="2",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="a",gpu_instance="2",profile="1g"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="a",gpu_instance="2",profile="1g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="a",gpu_instance="2",profile="1g"}', values: 0.5x130}
    alert_rule_test:
      - alertname: MigtuneGpuUnderutilized
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"gpu_uuid": "a", "gpu_index": "0", "node": "n", "severity": "info"}
            exp_annotations:
              summary: "GPU 0 of n uses 12.5% of what its jobs hold"
              runbook_url: docs/runbook.md#migtunegpuunderutilized
  - name: busy, full of memory, doubtful or unread is not underutilized
    interval: 1m
    input_series:
      - {series: 'migtune_gpu_info{gpu_uuid="a",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="a",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="a",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="a",gpu_instance="none",profile="full"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="a",gpu_instance="none",profile="full"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="a",gpu_instance="none",profile="full"}', values: 0.6x130}
      - {series: 'migtune_gpu_info{gpu_uuid="b",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="b",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="b",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="b",gpu_instance="none",profile="full"}', values: 90x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="b",gpu_instance="none",profile="full"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="b",gpu_instance="none",profile="full"}', values: 0.01x130}
      - {series: 'migtune_gpu_info{gpu_uuid="c",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="c",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="c",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="c",gpu_instance="none",profile="full"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="c",gpu_instance="none",profile="full"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="c",gpu_instance="none",profile="full"}', values: 0.01x130}
      - {series: 'migtune_instance_activity_doubtful{gpu_uuid="c",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_gpu_info{gpu_uuid="d",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="d",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="d",gpu_instance="none",profile="full"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="d",gpu_instance="none",profile="full"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="d",gpu_instance="none",profile="full"}', values: 100x130}
    alert_rule_test:
      - alertname: MigtuneGpuUnderutilized
        eval_time: 125m
        exp_alerts: []
  - name: a held slice does nothing
    interval: 1m
    input_series:
      - {series: 'migtune_instance_share_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0x130}
      - {series: 'migtune_job_info{gpu_uuid="a",gpu_instance="1",profile="1g",workload="w",job_id="1",state="running"}', values: 1x130}
    alert_rule_test:
      - alertname: MigtuneSliceHeldIdle
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"gpu_uuid": "a", "gpu_instance": "1", "profile": "1g", "workload": "w", "job_id": "1", "severity": "info"}
            exp_annotations:
              summary: "w has held a 1g instance idle for an hour"
              runbook_url: docs/runbook.md#migtunesliceheldidle
  - name: working, full of memory, doubtful or unread is not idle
    interval: 1m
    input_series:
      - {series: 'migtune_instance_share_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0.05x130}
      - {series: 'migtune_job_info{gpu_uuid="a",gpu_instance="1",profile="1g",workload="w",job_id="1",state="running"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="b",gpu_instance="1",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="b",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="b",gpu_instance="1",profile="1g"}', values: 90x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="b",gpu_instance="1",profile="1g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="b",gpu_instance="1",profile="1g"}', values: 0x130}
      - {series: 'migtune_job_info{gpu_uuid="b",gpu_instance="1",profile="1g",workload="w",job_id="1",state="running"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="c",gpu_instance="1",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="c",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="c",gpu_instance="1",profile="1g"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="c",gpu_instance="1",profile="1g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="c",gpu_instance="1",profile="1g"}', values: 0x130}
      - {series: 'migtune_instance_activity_doubtful{gpu_uuid="c",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_job_info{gpu_uuid="c",gpu_instance="1",profile="1g",workload="w",job_id="1",state="running"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="d",gpu_instance="1",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="d",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="d",gpu_instance="1",profile="1g"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="d",gpu_instance="1",profile="1g"}', values: 100x130}
      - {series: 'migtune_job_info{gpu_uuid="d",gpu_instance="1",profile="1g",workload="w",job_id="1",state="running"}', values: 1x130}
    alert_rule_test:
      - alertname: MigtuneSliceHeldIdle
        eval_time: 125m
        exp_alerts: []
  - name: two replicas give one alert that names the profile
    interval: 1m
    input_series:
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="1g.6gb",action="move",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30",instance="a"}', values: 72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",instance="b",current_profile="2g.12gb",advised_profile="1g.6gb",action="move",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30",instance="b"}', values: 72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30",instance="b"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneWorkloadOversized
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"workload": "w", "gpu_model": "A30", "current_profile": "2g.12gb", "advised_profile": "1g.6gb", "action": "move", "verdict": "shrink", "severity": "info"}
            exp_annotations:
              summary: "w: move to 1g.6gb. 20 GPU-hours are savable"
              runbook_url: docs/runbook.md#migtuneworkloadoversized
  - name: a negative saving, or a workload that has stopped running, is not oversized
    interval: 1m
    input_series:
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="1g.6gb",action="move",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30",instance="a"}', values: -72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
      - {series: 'migtune_workload_info{workload="old",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="1g.6gb",action="move",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="old",gpu_model="A30",instance="a"}', values: 72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="old",gpu_model="A30",instance="a"}', values: -900000x130}
      - {series: 'migtune_workload_info{workload="brief",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="1g.6gb",action="move",verdict="shrink",firm="false"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="brief",gpu_model="A30",instance="a"}', values: 72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="brief",gpu_model="A30",instance="a"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneWorkloadOversized
        eval_time: 125m
        exp_alerts: []
  - name: both idle alerts name the Action of the report
    interval: 1m
    input_series:
      - {series: 'migtune_instance_share_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 10x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0x130}
      - {series: 'migtune_job_info{gpu_uuid="a",gpu_instance="1",profile="1g",workload="w",job_id="1",state="running"}', values: 1x130}
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",current_profile="full",advised_profile="1g.6gb",action="release",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30"}', values: 72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneWorkloadIdle
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"workload": "w", "gpu_model": "A30", "action": "release", "severity": "info"}
            exp_annotations:
              summary: "w: release. 20 GPU-hours are savable"
              runbook_url: docs/runbook.md#migtuneworkloadidle
      - alertname: MigtuneSliceHeldIdle
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"gpu_uuid": "a", "gpu_instance": "1", "profile": "1g", "workload": "w", "job_id": "1", "action": "release", "severity": "info"}
            exp_annotations:
              summary: "w has held a 1g instance idle for an hour. Its action: release"
              runbook_url: docs/runbook.md#migtunesliceheldidle
      - alertname: MigtuneWorkloadOversized
        eval_time: 125m
        exp_alerts: []
  - name: a workload that is to move is not idle
    interval: 1m
    input_series:
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",current_profile="full",advised_profile="1g.6gb",action="move",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30"}', values: 72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneWorkloadIdle
        eval_time: 125m
        exp_alerts: []
  - name: a workload needs more
    interval: 1m
    input_series:
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="full",verdict="grow"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneTargetAtRisk
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"workload": "w", "gpu_model": "A30", "current_profile": "2g.12gb", "advised_profile": "full", "verdict": "grow", "severity": "warning"}
            exp_annotations:
              summary: "w may miss its target on 2g.12gb; move it to full"
              runbook_url: docs/runbook.md#migtunetargetatrisk
  - name: a workload that fits is not at risk
    interval: 1m
    input_series:
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="2g.12gb",verdict="keep"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneTargetAtRisk
        eval_time: 125m
        exp_alerts: []
  - name: memory is nearly full
    interval: 1m
    input_series:
      - {series: 'migtune_gpu_info{gpu_uuid="a",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 98x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0.5x130}
    alert_rule_test:
      - alertname: MigtuneMemoryNearlyFull
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"gpu_uuid": "a", "gpu_index": "0", "node": "n", "gpu_instance": "1", "profile": "1g", "severity": "info"}
            exp_annotations:
              summary: "A 1g instance on GPU 0 of n has 98% of its memory in use"
              runbook_url: docs/runbook.md#migtunememorynearlyfull
  - name: vLLM's 90% is not nearly full
    interval: 1m
    input_series:
      - {series: 'migtune_gpu_info{gpu_uuid="a",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_instance_share_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0.25x130}
      - {series: 'migtune_instance_jobs{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 1x130}
      - {series: 'migtune_instance_memory_used_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 90x130}
      - {series: 'migtune_instance_memory_total_bytes{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 100x130}
      - {series: 'migtune_instance_sm_active_ratio{gpu_uuid="a",gpu_instance="1",profile="1g"}', values: 0.5x130}
    alert_rule_test:
      - alertname: MigtuneMemoryNearlyFull
        eval_time: 125m
        exp_alerts: []
  - name: MIG is on with no instance
    interval: 1m
    input_series:
      - {series: 'migtune_gpu_info{gpu_uuid="a",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_gpu_mig_enabled{gpu_uuid="a",instance="x"}', values: 1x130}
      - {series: 'migtune_gpu_instances{gpu_uuid="a",instance="x"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneMigWithoutInstances
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"gpu_uuid": "a", "gpu_index": "0", "node": "n", "severity": "warning"}
            exp_annotations:
              summary: "GPU 0 of n has MIG on and no instance, so nothing can run on it"
              runbook_url: docs/runbook.md#migtunemigwithoutinstances
  - name: instances are there, or cannot be read
    interval: 1m
    input_series:
      - {series: 'migtune_gpu_info{gpu_uuid="a",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_gpu_mig_enabled{gpu_uuid="a",instance="x"}', values: 1x130}
      - {series: 'migtune_gpu_instances{gpu_uuid="a",instance="x"}', values: 2x130}
      - {series: 'migtune_gpu_info{gpu_uuid="b",gpu_index="0",node="n"}', values: 1x130}
      - {series: 'migtune_gpu_mig_enabled{gpu_uuid="b",instance="y"}', values: 1x130}
      - {series: 'migtune_gpu_instances{gpu_uuid="b",instance="y"}', values: 0x130}
      - {series: 'migtune_source_up{source="nvml",instance="y"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneMigWithoutInstances
        eval_time: 125m
        exp_alerts: []
  - name: a source fails
    interval: 1m
    input_series:
      - {series: 'migtune_source_up{source="nvml",instance="x"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneSourceDown
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"source": "nvml", "instance": "x", "severity": "warning"}
            exp_annotations:
              summary: "The source nvml is failing on x"
              runbook_url: docs/runbook.md#migtunesourcedown
  - name: a source works
    interval: 1m
    input_series:
      - {series: 'migtune_source_up{source="nvml",instance="x"}', values: 1x130}
    alert_rule_test:
      - alertname: MigtuneSourceDown
        eval_time: 125m
        exp_alerts: []
  - name: an exporter stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="gpu",instance="x"}', values: 0x130}
      - {series: 'migtune_source_up{job="gpu",instance="x"}', values: 1x5}
    alert_rule_test:
      - alertname: MigtuneExporterDown
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"job": "gpu", "instance": "x", "severity": "warning"}
            exp_annotations:
              summary: "Prometheus cannot scrape migtune at x"
              runbook_url: docs/runbook.md#migtuneexporterdown
  - name: another exporter's outage is not ours
    interval: 1m
    input_series:
      - {series: 'up{job="node",instance="x"}', values: 0x130}
      - {series: 'up{job="migtune",instance="y"}', values: 1x130}
    alert_rule_test:
      - alertname: MigtuneExporterDown
        eval_time: 125m
        exp_alerts: []

  - name: a withdrawn workload alerts once, whatever the replicas
    interval: 1m
    input_series:
      - {series: 'migtune_policy_withdrawn_info{workload="w",gpu_model="A30",profile="1g.6gb",cause="oom",instance="a"}', values: 1x130}
      - {series: 'migtune_policy_withdrawn_info{workload="w",gpu_model="A30",profile="1g.6gb",cause="oom",instance="b"}', values: 1x130}
    alert_rule_test:
      - alertname: MigtunePolicyWithdrawn
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, workload: w, gpu_model: A30, profile: 1g.6gb, cause: oom}
            exp_annotations:
              summary: "w is out of the policy: a run on 1g.6gb ended as oom"
              runbook_url: docs/runbook.md#migtunepolicywithdrawn

  - name: a policy that is not renewed alerts, and one with no stuck job or warning does not
    interval: 1m
    input_series:
      - {series: 'migtune_policy_renewed_timestamp_seconds{instance="a"}', values: 600x130}
      - {series: 'migtune_policy_warnings{instance="a"}', values: 0x130}
      - {series: 'migtune_policy_jobs{state="stuck"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtunePolicyNeedsAttention
        eval_time: 60m
        exp_alerts: []
      - alertname: MigtunePolicyNeedsAttention
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, cause: has not been renewed for an hour}
            exp_annotations:
              summary: "The policy has not been renewed for an hour; see migtune's page policy.html"
              runbook_url: docs/runbook.md#migtunepolicyneedsattention

  - name: a policy that is renewed does not
    interval: 1m
    input_series:
      - {series: 'migtune_policy_renewed_timestamp_seconds{instance="a"}', values: 0+60x130}
    alert_rule_test:
      - alertname: MigtunePolicyNeedsAttention
        eval_time: 125m
        exp_alerts: []

  - name: a cleared workload does not
    interval: 1m
    input_series:
      - {series: 'migtune_policy_withdrawn_info{workload="w",gpu_model="A30",profile="1g.6gb",cause="oom"}', values: 1x60}
    alert_rule_test:
      - alertname: MigtunePolicyWithdrawn
        eval_time: 125m
        exp_alerts: []

  - name: a lost GPU and one with bad memory each alert once
    interval: 1m
    input_series:
      - {series: 'migtune_gpu_up{node="n",gpu_index="0"}', values: 0x130}
      - {series: 'migtune_gpu_info{node="n",gpu_index="1",gpu_uuid="b"}', values: 1x130}
      - {series: 'migtune_gpu_row_remap_pending{gpu_index="1",gpu_uuid="b"}', values: 1x130}
      - {series: 'migtune_gpu_ecc_uncorrected_errors_total{gpu_index="1",gpu_uuid="b"}', values: 0+1x130}
    alert_rule_test:
      - alertname: MigtuneGpuFailing
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, node: "n", gpu_index: "0"}
            exp_annotations:
              summary: "GPU 0 of n is lost, or its memory is failing"
              runbook_url: docs/runbook.md#migtunegpufailing
          - exp_labels: {severity: warning, node: "n", gpu_index: "1"}
            exp_annotations:
              summary: "GPU 1 of n is lost, or its memory is failing"
              runbook_url: docs/runbook.md#migtunegpufailing

  - name: errors of long ago do not
    interval: 1m
    input_series:
      - {series: 'migtune_gpu_up{node="n",gpu_index="1"}', values: 1x130}
      - {series: 'migtune_gpu_info{node="n",gpu_index="1",gpu_uuid="b"}', values: 1x130}
      - {series: 'migtune_gpu_row_remap_pending{gpu_index="1",gpu_uuid="b"}', values: 0x130}
      - {series: 'migtune_gpu_ecc_uncorrected_errors_total{gpu_index="1",gpu_uuid="b"}', values: 3x130}
    alert_rule_test:
      - alertname: MigtuneGpuFailing
        eval_time: 125m
        exp_alerts: []
