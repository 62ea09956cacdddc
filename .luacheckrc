std = "lua51"
read_globals = { "slurm", "EXPIRES_AT", "TRIAL_ONE_IN", "DEFAULT_PARTITION", "STAMPS", "TOOLS", "ENTRIES", "ROUTES", "LEFT_OUT", "BLOCKING_LIMITS", "PAUSED_ACCOUNTS", "MOVES_PENDING_JOBS", "JOB", "DURATION", "OBSTACLES" }
globals = { "slurm_job_submit", "slurm_job_modify" }
max_line_length = 130
