-- The board's power limit, the time that did no lasting work, and the memory that the device held without the job.

ALTER TABLE runs ADD COLUMN power_limit_w DOUBLE PRECISION;
ALTER TABLE runs ADD COLUMN lost_s DOUBLE PRECISION;
ALTER TABLE runs ADD COLUMN background_memory_mib DOUBLE PRECISION;

-- The highest mean power of a busy job on each GPU model. It stands in for a limit that no source reports.
ALTER TABLE models ADD COLUMN highest_draw_w DOUBLE PRECISION;
UPDATE models SET highest_draw_w = (
    SELECT MAX(power_w) FROM runs
    WHERE runs.gpu = models.gpu AND profile = 'full' AND COALESCE(gpu_count, 1) = 1 AND outcome <> 'running'
        AND power_w < 5000 AND (sm_active >= 0.8 OR gr_engine_active >= 0.8)
);

-- From this format on, a job's identity leaves out its cluster. history/store/rekey.rs stores these workloads' jobs anew.
CREATE TABLE workloads_to_rekey (workload TEXT PRIMARY KEY);
INSERT INTO workloads_to_rekey (workload)
    SELECT DISTINCT workload FROM runs WHERE cluster IS NOT NULL AND job_id IS NOT NULL;
