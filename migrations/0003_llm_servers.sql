-- What an LLM server's own metrics say, and the load that a benchmark offered.

ALTER TABLE runs ADD COLUMN llm TEXT;
ALTER TABLE runs ADD COLUMN request_rate DOUBLE PRECISION;
ALTER TABLE runs ADD COLUMN request_batch_size BIGINT;
