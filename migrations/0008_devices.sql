-- What each of a run's devices did, the id by which a job's owner knows it, and a running job's mean and peak activity.

ALTER TABLE runs ADD COLUMN device_readings TEXT;
ALTER TABLE runs ADD COLUMN job_alias TEXT;
ALTER TABLE runs ADD COLUMN mean_active DOUBLE PRECISION;
ALTER TABLE runs ADD COLUMN peak_active DOUBLE PRECISION;
