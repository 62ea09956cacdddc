-- A restored backup repeats revisions, so each write also stores a random token.
ALTER TABLE history ADD COLUMN token BIGINT NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN token BIGINT NOT NULL DEFAULT 0;

-- What these held follows from the runs.
DROP TABLE models;
DROP TABLE types;

-- From this format on, a run is stored under its own name. history/store/migrate.rs gives renamed runs theirs back.
