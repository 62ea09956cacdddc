-- What each of a run's devices did, and the id by which a job's owner knows it.

ALTER TABLE runs ADD COLUMN device_readings TEXT;
ALTER TABLE runs ADD COLUMN job_alias TEXT;
