-- A clearing is kept on the runs that it forgives, so that an export carries it.

ALTER TABLE runs ADD COLUMN cleared BIGINT;

UPDATE runs SET cleared = 1
WHERE outcome IN ('failed', 'oom', 'timeout') AND EXISTS (
    SELECT 1 FROM cleared AS clearing
    WHERE clearing.workload = runs.workload
        AND COALESCE(runs.started_at, 0) + CAST(COALESCE(runs.duration_s, 0) * 1000 AS BIGINT) <= clearing.cleared_at
);

DROP TABLE cleared;

-- Where a job was submitted, and whether the cluster ended it.
ALTER TABLE runs ADD COLUMN "partition" TEXT;
ALTER TABLE runs ADD COLUMN qos TEXT;
ALTER TABLE runs ADD COLUMN gres_type TEXT;
ALTER TABLE runs ADD COLUMN disrupted BIGINT;

-- For how long a job that shared its device had it to itself.
ALTER TABLE runs ADD COLUMN alone_s DOUBLE PRECISION;

-- A job's idle stretches of four hours or more: how many, their length in all, and after how many it worked again.
ALTER TABLE runs ADD COLUMN gaps BIGINT;
ALTER TABLE runs ADD COLUMN gap_s DOUBLE PRECISION;
ALTER TABLE runs ADD COLUMN wakes BIGINT;

-- What a run's name was taken from, if it may still hold a generated part.
ALTER TABLE runs ADD COLUMN name_from TEXT;

-- The GRES type of the latest job on each GPU model and profile.
CREATE TABLE types (
    gpu TEXT NOT NULL,
    profile TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    gres_type TEXT NOT NULL,
    PRIMARY KEY (gpu, profile)
);

-- The listing that was last put, as it came. It has at most one row.
CREATE TABLE site (
    listing TEXT NOT NULL,
    stored_at BIGINT NOT NULL
);
