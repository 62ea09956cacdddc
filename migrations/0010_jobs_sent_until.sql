-- Up to when a renewal has sent the scheduler's jobs, in epoch milliseconds. 0 if none has.

ALTER TABLE renewals ADD COLUMN jobs_sent_until BIGINT NOT NULL DEFAULT 0;
