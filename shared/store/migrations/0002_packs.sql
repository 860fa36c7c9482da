CREATE INDEX audit_refused ON audit (company_id, created_at, id) WHERE refused;

-- Many records that came together. Then `summary` is a digest of this, and `run_id` is `*` if they are of runs.
ALTER TABLE audit ADD COLUMN pack BYTEA;

-- The ten-second stretches in which some pack has a record of the run.
CREATE TABLE audit_runs (
    run_id TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (run_id, created_at)
);
CREATE INDEX audit_runs_by_age ON audit_runs (created_at);

-- The records that writes have just committed, until they move to `audit`.
CREATE TABLE audit_new (
    id TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    company_id TEXT,
    run_id TEXT,
    refused BOOLEAN NOT NULL,
    summary TEXT NOT NULL,
    key_id TEXT NOT NULL,
    tag BYTEA NOT NULL,
    pack BYTEA
);
CREATE INDEX audit_new_in_order ON audit_new (created_at);
