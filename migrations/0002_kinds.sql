-- A run's kind, who pays for it, its siblings, and what is needed to count its hours once.

ALTER TABLE runs ADD COLUMN kind TEXT;
ALTER TABLE runs ADD COLUMN team TEXT;
ALTER TABLE runs ADD COLUMN parent_id TEXT;
ALTER TABLE runs ADD COLUMN monitored_from BIGINT;
ALTER TABLE runs ADD COLUMN held_part DOUBLE PRECISION;
ALTER TABLE runs ADD COLUMN held_steps TEXT;
ALTER TABLE runs ADD COLUMN policy TEXT;

-- When the operator last let a workload back into the policy.
CREATE TABLE cleared (workload TEXT PRIMARY KEY, cleared_at BIGINT NOT NULL);

-- Each GPU model, and the last moment of any run on it. Advice on one workload needs both, and reads no other's runs.
CREATE TABLE models (gpu TEXT PRIMARY KEY, last_seen_at BIGINT NOT NULL);
INSERT INTO models (gpu, last_seen_at)
SELECT gpu, COALESCE(MAX(started_at + CAST(COALESCE(duration_s, 0) * 1000 AS BIGINT)), 0) FROM runs GROUP BY gpu;
