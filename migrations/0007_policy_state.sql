-- The images that a pod ran, the policy that each scheduler was last given, and the operator's pauses.

ALTER TABLE runs ADD COLUMN images TEXT;

CREATE TABLE renewals (
    scheduler TEXT PRIMARY KEY,
    mode TEXT NOT NULL,
    renewed_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    applying BIGINT NOT NULL,
    warnings TEXT NOT NULL
);

CREATE TABLE pauses (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (scope, name)
);
