-- The tables that every service has a copy of. Times are microseconds since the Unix epoch.

CREATE TABLE audit (
    id          TEXT PRIMARY KEY,
    created_at  BIGINT NOT NULL,
    company_id  TEXT,
    run_id      TEXT,
    summary     TEXT NOT NULL
);

CREATE TABLE requests (
    id          BYTEA PRIMARY KEY,
    digest      BYTEA NOT NULL,
    response    BYTEA,
    created_at  BIGINT NOT NULL
);
CREATE INDEX requests_by_age ON requests (created_at);
