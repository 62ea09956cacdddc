    # How many of a Job's pods run at once, and the seconds that its deadline leaves for each of them.
    - name: job
      expression: "object.kind == 'Job' ? object.spec : object.kind == 'CronJob' ? object.spec.jobTemplate.spec : dyn({})"
    - name: jobPods
      expression: "variables.job.?completions.orValue(variables.job.?parallelism.orValue(1))"
    - name: jobParallelism
      expression: "[1, [int(variables.job.?parallelism.orValue(1)), int(variables.jobPods)].min()].max()"
    - name: jobSeconds
      expression: >-
        int(variables.job.?activeDeadlineSeconds.orValue(999999999999))
        / [1, (int(variables.jobPods) + variables.jobParallelism - 1) / variables.jobParallelism].max()
