-- The tables that every service has a copy of. Times are microseconds since the Unix epoch.

CREATE TABLE audit (
    id          TEXT PRIMARY KEY,
    created_at  BIGINT NOT NULL,
    company_id  TEXT,
    run_id      TEXT,
    refused     BOOLEAN NOT NULL,
    summary     TEXT NOT NULL,
    -- A keyed digest of the columns above.
    key_id      TEXT NOT NULL,
    tag         BYTEA NOT NULL,
    -- These two are set just after the record commits.
    sequence    BIGINT UNIQUE,
    link        BYTEA
);
CREATE INDEX audit_in_order ON audit (company_id, created_at, id);
CREATE INDEX audit_by_run ON audit (run_id, created_at, id) WHERE run_id IS NOT NULL;

-- The two ends of the chain, in one row. The start moves as old records are removed.
CREATE TABLE chain_ends (
    position  BIGINT PRIMARY KEY,
    ends      BYTEA
);
INSERT INTO chain_ends (position) VALUES (1);

CREATE TABLE requests (
    id          BYTEA PRIMARY KEY,
    digest      BYTEA NOT NULL,
    response    BYTEA,
    created_at  BIGINT NOT NULL
);
CREATE INDEX requests_by_age ON requests (created_at);
