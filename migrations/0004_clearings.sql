-- A clearing is kept on the runs that it forgives, so that an export carries it.

ALTER TABLE runs ADD COLUMN cleared BIGINT;

UPDATE runs SET cleared = 1
WHERE outcome IN ('failed', 'oom', 'timeout') AND EXISTS (
    SELECT 1 FROM cleared AS clearing
    WHERE clearing.workload = runs.workload
        AND COALESCE(runs.started_at, 0) + CAST(COALESCE(runs.duration_s, 0) * 1000 AS BIGINT) <= clearing.cleared_at
);

DROP TABLE cleared;
