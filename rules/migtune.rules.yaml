groups:
  - name: migtune.recording
    rules:
      # `migtune serve` publishes each device, whichever exporter read it. Its replicas publish the same.
      - record: migtune:instance_busy:ratio
        expr: max by (node, gpu_uuid, gpu_index, gpu_instance, gpu_model, profile) (migtune_device_busy_ratio)
      - record: migtune:instance_memory:ratio
        expr: max by (node, gpu_uuid, gpu_index, gpu_instance, gpu_model, profile) (migtune_device_memory_ratio)
      - record: migtune:instance_held:gpus
        expr: max by (node, gpu_uuid, gpu_index, gpu_instance, gpu_model, profile) (migtune_device_held_gpus)
      - record: migtune:instance_used:gpus
        expr: migtune:instance_held:gpus * migtune:instance_busy:ratio
      # A job wastes its devices in one way at most, so it fires one alert.
      - record: migtune:running_job_wasted:devices
        expr: max by (cluster, scheduler, job_id, workload, kind, owner, team, node, gpu_model, profile, devices, waste) (migtune_running_job_wasted_devices)
      # The hardware's alerts need migtune's own exporter.
      - record: migtune:gpu:info
        expr: topk by (gpu_uuid) (1, max by (gpu_uuid, gpu_index, node, gpu_model) (migtune_gpu_info))
      # Workloads that have not run for a week are left out.
      - record: migtune:recent_workload:info
        expr: |
          max by (workload, gpu_model, owner, team, current_profile, advised_profile, action, verdict, firm) (migtune_workload_info)
          and on (workload, gpu_model) time() - migtune_workload_last_run_timestamp_seconds < 7 * 86400

  - name: migtune.alerts
    rules:
      # alertmanager.yaml mails each alert with `notify: owner` to the job's owner.
      - alert: MigtuneJobNeverUsedGpu
        expr: migtune:running_job_wasted:devices{waste="untouched"}
        for: 2m
        labels: {severity: info, notify: owner}
        annotations:
          summary: "Job {{ $labels.job_id }} ({{ $labels.workload }}) has not touched its GPU in an hour or more"
          description: >-
            If the job should use a GPU, stop it and check that its program finds CUDA. If it needs none, take the GPU out of
            its request. If it must first prepare its data, do that in a job without a GPU.
          runbook_url: docs/runbook.md#migtunejobneverusedgpu
      - alert: MigtuneSliceHeldIdle
        expr: migtune:running_job_wasted:devices{waste="idle"}
        for: 2m
        labels: {severity: info, notify: owner}
        annotations:
          summary: "Job {{ $labels.job_id }} ({{ $labels.workload }}) has left its GPU idle for an hour or more"
          description: >-
            {{ if eq $labels.kind "service" }}If other replicas do the work, run fewer. If nobody calls the service, scale it to zero.
            {{- else if eq $labels.kind "session" }}Close the session if you are not using it.
            {{- else }}End the job if it hangs, if its work on the GPU is done, or if it is a server that nobody calls.{{ end }}
          runbook_url: docs/runbook.md#migtunesliceheldidle
      - alert: MigtuneJobUnusedGpus
        expr: migtune:running_job_wasted:devices{waste="unused-gpus"}
        for: 2m
        labels: {severity: info, notify: owner}
        annotations:
          summary: "Job {{ $labels.job_id }} ({{ $labels.workload }}) has left {{ $value }} of its {{ $labels.devices }} GPUs idle for an hour or more"
          description: >-
            If the job should use them all, stop it and check that it starts a process for each GPU. If not, ask for only as
            many as it uses.
          runbook_url: docs/runbook.md#migtunejobunusedgpus
      - alert: MigtuneGpuUnderutilized
        expr: migtune:running_job_wasted:devices{waste="underutilized"}
        for: 2m
        labels: {severity: info, notify: owner}
        annotations:
          summary: "Job {{ $labels.job_id }} ({{ $labels.workload }}) has kept its GPU under 15% busy for two hours or more"
          description: >-
            The job may be waiting for its data or its CPUs, or may need only a part of a GPU. `migtune job` with the job's id
            says what to ask for next time.
          runbook_url: docs/runbook.md#migtunegpuunderutilized
      - alert: MigtuneGpuWorksWithoutJob
        expr: max by (node, gpu_uuid, gpu_index, gpu_instance, profile) (migtune_device_work_without_job_seconds)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu_index }} of {{ $labels.node }} has worked for {{ $value | humanizeDuration }} while no job held it"
          description: >-
            Run nvidia-smi on the node. A process that an earlier job left behind will slow the next job, or take its memory.
          runbook_url: docs/runbook.md#migtunegpuworkswithoutjob
      - alert: MigtuneWorkloadIdle
        expr: |
          max by (workload, gpu_model, owner, team, action) (migtune:recent_workload:info{action=~"release|drop-gpu|fewer-gpus"})
          * on (workload, gpu_model) group_left max by (workload, gpu_model) (migtune_workload_saving_gpu_seconds) / 3600 > 10
        for: 1h
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.workload }}: {{ $labels.action }}. {{ $value | printf "%.0f" }} GPU-hours are savable'
          runbook_url: docs/runbook.md#migtuneworkloadidle
      - alert: MigtuneWorkloadOversized
        expr: |
          max without (firm) (migtune:recent_workload:info{action=~"move|move-after-recut"})
          * on (workload, gpu_model) group_left max by (workload, gpu_model) (migtune_workload_saving_gpu_seconds) / 3600 > 10
        for: 1h
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.workload }}: {{ $labels.action }} to {{ $labels.advised_profile }}. {{ $value | printf "%.0f" }} GPU-hours are savable'
          runbook_url: docs/runbook.md#migtuneworkloadoversized
      - alert: MigtunePolicyWithdrawn
        expr: max by (workload, gpu_model, profile, cause) (migtune_policy_withdrawn_info)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} is out of the policy: a run on {{ $labels.profile }} ended as {{ $labels.cause }}"
          runbook_url: docs/runbook.md#migtunepolicywithdrawn
      - alert: MigtunePolicyNeedsAttention
        expr: |
          label_replace(time() - max(migtune_policy_renewed_timestamp_seconds) > 3600, "cause", "has not been renewed for an hour", "", "")
          or label_replace(max(migtune_policy_warnings) > 0, "cause", "has warnings", "", "")
          or label_replace(max(migtune_policy_jobs{state="stuck"}) > 0, "cause", "sent jobs that are stuck", "", "")
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.cause }}; see migtune's page policy.html"
          runbook_url: docs/runbook.md#migtunepolicyneedsattention
      - alert: MigtuneTargetAtRisk
        # A job that only idles into its time limit is to be released, and needs no more.
        expr: max without (firm) (migtune:recent_workload:info{action!~"release|drop-gpu", verdict=~"grow|no_fit", firm!="false"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.workload }} may miss its target on {{ $labels.current_profile }}; {{ if eq $labels.action "grow" }}move it to {{ $labels.advised_profile }}{{ else }}its page says what to do{{ end }}'
          runbook_url: docs/runbook.md#migtunetargetatrisk
      - alert: MigtuneMemoryNearlyFull
        # A whole GPU has no larger size to go to.
        expr: max by (cluster, scheduler, job_id, workload, owner, team, node, profile) (migtune_running_job_memory_ratio{profile!="full"}) > 0.95
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} ({{ $labels.workload }}) has {{ $value | humanizePercentage }} of the memory of its {{ $labels.profile }} in use"
          description: That is harmless if the job preallocates. Otherwise, ask for a larger profile.
          runbook_url: docs/runbook.md#migtunememorynearlyfull
      - alert: MigtuneMigWithoutInstances
        # A failing NVML can hide instances that are there.
        expr: |
          migtune:gpu:info and on (gpu_uuid) (
            migtune_gpu_mig_enabled == 1 and migtune_gpu_instances == 0
            unless on (job, instance) migtune_source_up{source="nvml"} == 0
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu_index }} of {{ $labels.node }} has MIG on and no instance, so nothing can run on it"
          runbook_url: docs/runbook.md#migtunemigwithoutinstances
      - alert: MigtuneGpuFailing
        expr: >-
          count by (node, gpu_index) (
            migtune_gpu_up == 0
            or migtune_gpu_info and on (gpu_uuid) (
              migtune_gpu_row_remap_failed == 1
              or migtune_gpu_row_remap_pending == 1
              or increase(migtune_gpu_ecc_uncorrected_errors_total[1h]) > 0))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu_index }} of {{ $labels.node }} is lost, or its memory is failing"
          runbook_url: docs/runbook.md#migtunegpufailing
      - alert: MigtuneSourceDown
        expr: migtune_source_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The source {{ $labels.source }} is failing on {{ $labels.instance }}"
          runbook_url: docs/runbook.md#migtunesourcedown
      - alert: MigtuneExporterDown
        expr: up == 0 and on (job, instance) (up{job=~".*migtune.*"} or on (job, instance) count_over_time(migtune_source_up[1d]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus cannot scrape migtune at {{ $labels.instance }}"
          runbook_url: docs/runbook.md#migtuneexporterdown
