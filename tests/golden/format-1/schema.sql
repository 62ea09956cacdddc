-- One set of SQL for SQLite and PostgreSQL. Times are epoch milliseconds.
-- A released migration is never edited: sqlx refuses a history whose checksum differs.

CREATE TABLE runs (
    -- A hash of the job's cluster, scheduler and id or, without those, of the row's values.
    identity TEXT NOT NULL,
    -- Tells apart the runs of one identity: repeats of equal rows, or the attempts of a requeued job.
    ordinal BIGINT NOT NULL,
    workload TEXT NOT NULL,
    gpu TEXT NOT NULL,
    profile TEXT NOT NULL,
    duration_s DOUBLE PRECISION,
    throughput DOUBLE PRECISION,
    latency_ms DOUBLE PRECISION,
    work DOUBLE PRECISION,
    memory_used_mib DOUBLE PRECISION,
    memory_total_mib DOUBLE PRECISION,
    sm_active DOUBLE PRECISION,
    gr_engine_active DOUBLE PRECISION,
    dram_active DOUBLE PRECISION,
    sm_occupancy DOUBLE PRECISION,
    tensor_active DOUBLE PRECISION,
    decoder_active DOUBLE PRECISION,
    idle_s DOUBLE PRECISION,
    observed_s DOUBLE PRECISION,
    counter_source TEXT,
    counters_doubtful BIGINT,
    outcome TEXT NOT NULL,
    batch_size BIGINT,
    sharing TEXT,
    clients BIGINT,
    target_s DOUBLE PRECISION,
    time_limit_s DOUBLE PRECISION,
    cluster TEXT,
    scheduler TEXT,
    job_id TEXT,
    owner TEXT,
    submitted_at BIGINT,
    started_at BIGINT,
    node TEXT,
    gpu_uuid TEXT,
    gpu_count BIGINT,
    co_running BIGINT,
    cpus DOUBLE PRECISION,
    host_memory_mib DOUBLE PRECISION,
    power_w DOUBLE PRECISION,
    PRIMARY KEY (identity, ordinal)
);

CREATE INDEX runs_by_workload ON runs (workload);

-- One row. Every write begins by raising it, which also makes writers take turns.
CREATE TABLE history (revision BIGINT NOT NULL);
INSERT INTO history (revision) VALUES (0);

-- The revision at which each workload's runs last changed.
CREATE TABLE workloads (workload TEXT PRIMARY KEY, revision BIGINT NOT NULL);

-- How far a recorder has read, and the jobs that it has open. Committed with its runs.
CREATE TABLE cursors (source TEXT PRIMARY KEY, read_until BIGINT NOT NULL, state TEXT NOT NULL);
