CREATE TABLE cards (
    id             TEXT PRIMARY KEY,
    company_id     TEXT NOT NULL,
    issue_id       TEXT NOT NULL,
    -- A pending card whose `expires_at` has passed is expired, whatever this says.
    state          TEXT NOT NULL,
    payload        BYTEA NOT NULL,
    digest         TEXT NOT NULL,
    creator        TEXT NOT NULL,
    creator_agent  TEXT,
    human_only     BOOLEAN NOT NULL,
    allow_creator  BOOLEAN NOT NULL,
    addressee      TEXT,
    resolver       TEXT,
    reason         BYTEA,
    created_at     BIGINT NOT NULL,
    expires_at     BIGINT,
    resolved_at    BIGINT
);
CREATE INDEX cards_in_order ON cards (company_id, created_at, id);
CREATE INDEX cards_by_issue ON cards (issue_id, created_at, id);
CREATE INDEX cards_by_state ON cards (company_id, state, created_at, id);
