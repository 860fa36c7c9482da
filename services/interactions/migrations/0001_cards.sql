CREATE TABLE cards (
    id               TEXT PRIMARY KEY,
    company_id       TEXT NOT NULL,
    issue_id         TEXT NOT NULL,
    kind             TEXT NOT NULL,
    -- A pending card whose `expires_at` has passed is expired, even before a sweep writes that here.
    state            TEXT NOT NULL,
    expiry           TEXT,
    -- These two are sealed, and hold their stamps.
    payload          BYTEA NOT NULL,
    outcome          BYTEA NOT NULL,
    digest           TEXT NOT NULL,
    -- The creator's own words for these two are kept only as digests.
    idempotency_key  BYTEA,
    target_key       BYTEA,
    step_id          TEXT,
    quiet            BOOLEAN NOT NULL,
    creator          TEXT NOT NULL,
    creator_agent    TEXT,
    human_only       BOOLEAN NOT NULL,
    allow_creator    BOOLEAN NOT NULL,
    addressee        TEXT,
    resolver         TEXT,
    resolver_agent   TEXT,
    reason           BYTEA,
    created_at       BIGINT NOT NULL,
    expires_at       BIGINT,
    resolved_at      BIGINT,
    UNIQUE (issue_id, idempotency_key)
);
CREATE INDEX cards_in_order ON cards (company_id, created_at, id);
CREATE INDEX cards_by_issue ON cards (issue_id, created_at, id);
CREATE INDEX cards_by_state ON cards (company_id, state, created_at, id);
CREATE INDEX cards_by_deadline ON cards (expires_at) WHERE state = 'pending' AND expires_at IS NOT NULL;

CREATE TABLE events (
    cursor      BIGINT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    issue_id    TEXT NOT NULL,
    card_id     TEXT NOT NULL,
    state       TEXT NOT NULL
);
CREATE INDEX events_by_company ON events (company_id, cursor);
CREATE INDEX events_by_issue ON events (issue_id, cursor);

-- An event takes its number under this row's lock, which it holds until it commits. So numbers are in commit
-- order, and a cursor never skips a late commit as it could with a sequence.
CREATE TABLE event_counter (
    value  BIGINT NOT NULL
);
INSERT INTO event_counter (value) VALUES (0);
