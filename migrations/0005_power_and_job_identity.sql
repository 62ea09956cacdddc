-- The board's power limit, the time that did no lasting work, and the memory that the device held without the job.

ALTER TABLE runs ADD COLUMN power_limit_w DOUBLE PRECISION;
ALTER TABLE runs ADD COLUMN lost_s DOUBLE PRECISION;
ALTER TABLE runs ADD COLUMN background_memory_mib DOUBLE PRECISION;

-- From this format on, a job's identity leaves out its cluster. history/store/migrate.rs stores such jobs anew.
