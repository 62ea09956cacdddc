-- The name that a job's owner gave it, where that is not its workload's.

ALTER TABLE runs ADD COLUMN given_name TEXT;
