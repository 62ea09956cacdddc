groups:
  - name: migtune.recording
    rules:
      # How busy an instance is: SM activity, else engine activity. Absent where it is unknown or doubtful.
      - record: migtune:instance_busy:ratio
        expr: |
          max by (gpu_uuid, gpu_instance, profile) (migtune_instance_sm_active_ratio or migtune_instance_gr_engine_active_ratio)
          unless on (gpu_uuid, gpu_instance) migtune_instance_activity_doubtful == 1
      - record: migtune:instance_memory:ratio
        expr: max by (gpu_uuid, gpu_instance, profile) (migtune_instance_memory_used_bytes / migtune_instance_memory_total_bytes)
      # The part of a GPU that an instance takes, while a job holds it.
      - record: migtune:instance_held:gpus
        expr: max by (gpu_uuid, gpu_instance, profile) (migtune_instance_share_ratio and migtune_instance_jobs > 0)
      - record: migtune:instance_used:gpus
        expr: migtune:instance_held:gpus * migtune:instance_busy:ratio
      - record: migtune:instance_wasted:gpus
        expr: migtune:instance_held:gpus - migtune:instance_used:gpus
      # Held instances that must not be called wasteful: full of memory, or with a reading missing or doubtful.
      - record: migtune:instance_excused:gpus
        expr: migtune:instance_held:gpus unless (migtune:instance_busy:ratio and migtune:instance_memory:ratio < 0.7)
      - record: migtune:job_idle:info
        expr: |
          max by (gpu_uuid, gpu_instance, profile, workload, job_id) (migtune_job_info{state="running"})
          and on (gpu_uuid, gpu_instance) migtune:instance_busy:ratio < 0.005
          unless on (gpu_uuid, gpu_instance) (migtune:instance_excused:gpus or on (gpu_uuid, gpu_instance) migtune_instance_gr_engine_active_ratio >= 0.005)
      - record: migtune:gpu:info
        expr: topk by (gpu_uuid) (1, max by (gpu_uuid, gpu_index, node, gpu_model) (migtune_gpu_info))
      # Replicas of `serve` publish the same advice. Workloads that have not run for a week are left out.
      - record: migtune:recent_workload:info
        expr: |
          max by (workload, gpu_model, current_profile, advised_profile, action, verdict, firm) (migtune_workload_info)
          and on (workload, gpu_model) time() - migtune_workload_last_run_timestamp_seconds < 7 * 86400
      # A workload on several GPU models has an Action on each. This is the one that frees most.
      - record: migtune:workload_action:info
        expr: |
          1 + 0 * topk by (workload) (1,
            max by (workload, gpu_model) (migtune_workload_saving_gpu_seconds)
            * on (workload, gpu_model) group_left (action) topk by (workload, gpu_model) (1, migtune_workload_info{action!="keep"}))

  - name: migtune.alerts
    rules:
      - alert: MigtuneGpuUnderutilized
        expr: |
          (
            sum by (gpu_uuid) (migtune:instance_used:gpus) / (sum by (gpu_uuid) (migtune:instance_held:gpus) >= 0.5) < 0.15
            unless on (gpu_uuid) migtune:instance_excused:gpus
          ) * on (gpu_uuid) group_left (node, gpu_index) migtune:gpu:info
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "GPU {{ $labels.gpu_index }} of {{ $labels.node }} uses {{ $value | humanizePercentage }} of what its jobs hold"
          runbook_url: docs/runbook.md#migtunegpuunderutilized
      - alert: MigtuneSliceHeldIdle
        expr: |
          migtune:job_idle:info * on (workload) group_left (action) migtune:workload_action:info
          or on (workload) migtune:job_idle:info
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.workload }} has held a {{ $labels.profile }} instance idle for an hour{{ with $labels.action }}. Its action: {{ . }}{{ end }}"
          runbook_url: docs/runbook.md#migtunesliceheldidle
      - alert: MigtuneWorkloadIdle
        expr: |
          max by (workload, gpu_model, action) (migtune:recent_workload:info{action=~"release|drop-gpu|fewer-gpus"})
          * on (workload, gpu_model) group_left max by (workload, gpu_model) (migtune_workload_saving_gpu_seconds) / 3600 > 10
        for: 1h
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.workload }}: {{ $labels.action }}. {{ $value | printf "%.0f" }} GPU-hours are savable'
          runbook_url: docs/runbook.md#migtuneworkloadidle
      - alert: MigtuneWorkloadOversized
        expr: |
          max without (firm) (migtune:recent_workload:info{verdict="shrink", firm!="false", action!~"release|drop-gpu|fewer-gpus"})
          * on (workload, gpu_model) group_left max by (workload, gpu_model) (migtune_workload_saving_gpu_seconds) / 3600 > 10
        for: 1h
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.workload }}: {{ $labels.action }}{{ if match "^move" $labels.action }} to {{ $labels.advised_profile }}{{ end }}. {{ $value | printf "%.0f" }} GPU-hours are savable'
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
        expr: max without (firm) (migtune:recent_workload:info{verdict=~"grow|no_fit", firm!="false"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.workload }} may miss its target on {{ $labels.current_profile }}; {{ if or (eq $labels.verdict "grow") (eq $labels.action "grow") }}move it to {{ $labels.advised_profile }}{{ else }}no profile is known to meet it{{ end }}'
          runbook_url: docs/runbook.md#migtunetargetatrisk
      - alert: MigtuneMemoryNearlyFull
        expr: (migtune:instance_memory:ratio > 0.95) * on (gpu_uuid) group_left (node, gpu_index) migtune:gpu:info
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A {{ $labels.profile }} instance on GPU {{ $labels.gpu_index }} of {{ $labels.node }} has {{ $value | humanizePercentage }} of its memory in use"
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
