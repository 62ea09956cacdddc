# Made-up series. Run with: promtool test rules rules/tests.yaml
rule_files: [migtune.rules.yaml]
tests:
  - name: each way of wasting has its alert, and two replicas give one
    interval: 1m
    input_series:
      - {series: 'migtune_running_job_wasted_devices{job_id="1",workload="ann/w",kind="batch",owner="ann",team="lab",devices="1",waste="untouched",instance="a"}', values: 1x130}
      - {series: 'migtune_running_job_wasted_devices{job_id="1",workload="ann/w",kind="batch",owner="ann",team="lab",devices="1",waste="untouched",instance="b"}', values: 1x130}
      - {series: 'migtune_running_job_wasted_devices{job_id="2",workload="ann/w",kind="service",owner="ann",team="lab",devices="1",waste="idle",instance="a"}', values: 1x130}
      - {series: 'migtune_running_job_wasted_devices{job_id="3",workload="ann/w",kind="batch",owner="ann",team="lab",devices="4",waste="unused-gpus",instance="a"}', values: 3x130}
      - {series: 'migtune_running_job_wasted_devices{job_id="4",workload="ann/w",kind="batch",owner="ann",team="lab",devices="1",waste="underutilized",instance="a"}', values: 1x130}
      - {series: 'migtune_device_work_without_job_seconds{node="n",gpu_index="2"}', values: 3600x130}
    alert_rule_test:
      - alertname: MigtuneJobNeverUsedGpu
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job_id: "1", workload: ann/w, kind: batch, owner: ann, team: lab, devices: "1", waste: untouched, severity: info, notify: owner}
            exp_annotations:
              summary: "Job 1 (ann/w) has not touched its GPU in an hour or more"
              description: "If the job should use a GPU, stop it and check that its program finds CUDA. If it needs none, take the GPU out of its request. If it must first prepare its data, do that in a job without a GPU."
              runbook_url: docs/runbook.md#migtunejobneverusedgpu
      - alertname: MigtuneSliceHeldIdle
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job_id: "2", workload: ann/w, kind: service, owner: ann, team: lab, devices: "1", waste: idle, severity: info, notify: owner}
            exp_annotations:
              summary: "Job 2 (ann/w) has left its GPU idle for an hour or more"
              description: "If other replicas do the work, run fewer. If nobody calls the service, scale it to zero."
              runbook_url: docs/runbook.md#migtunesliceheldidle
      - alertname: MigtuneJobUnusedGpus
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job_id: "3", workload: ann/w, kind: batch, owner: ann, team: lab, devices: "4", waste: unused-gpus, severity: info, notify: owner}
            exp_annotations:
              summary: "Job 3 (ann/w) has left 3 of its 4 GPUs idle for an hour or more"
              description: "If the job should use them all, stop it and check that it starts a process for each GPU. If not, ask for only as many as it uses."
              runbook_url: docs/runbook.md#migtunejobunusedgpus
      - alertname: MigtuneGpuUnderutilized
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job_id: "4", workload: ann/w, kind: batch, owner: ann, team: lab, devices: "1", waste: underutilized, severity: info, notify: owner}
            exp_annotations:
              summary: "Job 4 (ann/w) has kept its GPU under 15% busy for two hours or more"
              description: "The job may be waiting for its data or its CPUs, or may need only a part of a GPU. `migtune job` with the job's id says what to ask for next time."
              runbook_url: docs/runbook.md#migtunegpuunderutilized
      - alertname: MigtuneGpuWorksWithoutJob
        eval_time: 125m
        exp_alerts:
          - exp_labels: {node: "n", gpu_index: "2", severity: warning}
            exp_annotations:
              summary: "GPU 2 of n has worked for 1h 0m 0s while no job held it"
              description: "Run nvidia-smi on the node. A process that an earlier job left behind will slow the next job, or take its memory."
              runbook_url: docs/runbook.md#migtunegpuworkswithoutjob
  - name: a job that has gone back to work fires nothing
    interval: 1m
    input_series:
      - {series: 'migtune_running_job_wasted_devices{job_id="2",workload="ann/w",kind="batch",owner="ann",team="lab",devices="1",waste="idle",instance="a"}', values: 1x100 stale}
      - {series: 'migtune_running_job_held_gpus{job_id="2"}', values: 1x130}
    alert_rule_test:
      - alertname: MigtuneJobNeverUsedGpu
        eval_time: 125m
        exp_alerts: []
      - alertname: MigtuneSliceHeldIdle
        eval_time: 125m
        exp_alerts: []
      - alertname: MigtuneJobUnusedGpus
        eval_time: 125m
        exp_alerts: []
      - alertname: MigtuneGpuUnderutilized
        eval_time: 125m
        exp_alerts: []
      - alertname: MigtuneGpuWorksWithoutJob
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
  - name: a negative saving, a workload that has stopped running, or one whose Action is keep is not oversized
    interval: 1m
    input_series:
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="1g.6gb",action="move",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30",instance="a"}', values: -72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
      - {series: 'migtune_workload_info{workload="old",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="1g.6gb",action="move",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="old",gpu_model="A30",instance="a"}', values: 72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="old",gpu_model="A30",instance="a"}', values: -900000x130}
      - {series: 'migtune_workload_info{workload="later",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="1g.6gb",action="keep",verdict="shrink"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="later",gpu_model="A30",instance="a"}', values: 72000x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="later",gpu_model="A30",instance="a"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneWorkloadOversized
        eval_time: 125m
        exp_alerts: []
  - name: a workload that is to be released is idle, and not oversized
    interval: 1m
    input_series:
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
      - {series: 'migtune_workload_info{workload="w",gpu_model="A30",instance="a",current_profile="2g.12gb",advised_profile="full",action="grow",verdict="grow"}', values: 1x130}
      - {series: 'migtune_workload_saving_gpu_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="w",gpu_model="A30",instance="a"}', values: 0x130}
    alert_rule_test:
      - alertname: MigtuneTargetAtRisk
        eval_time: 125m
        exp_alerts:
          - exp_labels: {"workload": "w", "gpu_model": "A30", "current_profile": "2g.12gb", "advised_profile": "full", "action": "grow", "verdict": "grow", "severity": "warning"}
            exp_annotations:
              summary: "w may miss its target on 2g.12gb; move it to full"
              runbook_url: docs/runbook.md#migtunetargetatrisk
  - name: a workload that fits, or only idles into its time limit, is not at risk
    interval: 1m
    input_series:
      - {series: 'migtune_workload_info{workload="idler",gpu_model="A30",action="release",verdict="no_fit"}', values: 1x130}
      - {series: 'migtune_workload_last_run_timestamp_seconds{workload="idler",gpu_model="A30"}', values: 0x130}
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
      - {series: 'migtune_running_job_memory_ratio{job_id="1",workload="w",profile="1g.6gb"}', values: 0.98x130}
    alert_rule_test:
      - alertname: MigtuneMemoryNearlyFull
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job_id: "1", workload: w, profile: 1g.6gb, severity: info}
            exp_annotations:
              summary: "Job 1 (w) has 98% of the memory of its 1g.6gb in use"
              description: "That is harmless if the job preallocates. Otherwise, ask for a larger profile."
              runbook_url: docs/runbook.md#migtunememorynearlyfull
  - name: vLLM's 90% is not nearly full, and a whole GPU cannot grow
    interval: 1m
    input_series:
      - {series: 'migtune_running_job_memory_ratio{job_id="1",workload="w",profile="1g.6gb"}', values: 0.9x130}
      - {series: 'migtune_running_job_memory_ratio{job_id="2",workload="w",profile="full"}', values: 0.98x130}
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
