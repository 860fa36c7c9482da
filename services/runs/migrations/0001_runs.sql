-- Every BYTEA column of text holds it with its stamp.

CREATE TABLE issues (
    id               TEXT PRIMARY KEY,
    company_id       TEXT NOT NULL,
    project_id       TEXT,
    parent_id        TEXT,
    title            BYTEA NOT NULL,
    description      BYTEA NOT NULL,
    status           TEXT NOT NULL,
    assignee_id      TEXT,
    checkout_run_id  TEXT,
    verdict          TEXT,
    findings         BYTEA,
    creator          TEXT NOT NULL,
    version          BIGINT NOT NULL,
    created_at       BIGINT NOT NULL,
    updated_at       BIGINT NOT NULL
);
CREATE INDEX issues_in_order ON issues (company_id, created_at, id);
CREATE INDEX issues_by_parent ON issues (parent_id, created_at, id);
CREATE INDEX issues_by_project ON issues (project_id, created_at, id);
CREATE INDEX issues_by_assignee ON issues (assignee_id, created_at, id);

-- Each issue with each of its ancestors and with itself, so that a subtree is one index range.
CREATE TABLE subtrees (
    root_id   TEXT NOT NULL,
    issue_id  TEXT NOT NULL,
    PRIMARY KEY (root_id, issue_id)
);

CREATE TABLE comments (
    id           TEXT PRIMARY KEY,
    issue_id     TEXT NOT NULL,
    body         BYTEA NOT NULL,
    author       TEXT NOT NULL,
    -- The artifact that this is a promoted copy of.
    artifact_id  TEXT,
    created_at   BIGINT NOT NULL
);
CREATE INDEX comments_in_order ON comments (issue_id, created_at, id);

-- A copy of each piece of untrusted text, which later edits do not reach.
CREATE TABLE artifacts (
    id                   TEXT PRIMARY KEY,
    company_id           TEXT NOT NULL,
    issue_id             TEXT NOT NULL,
    run_id               TEXT,
    kind                 TEXT NOT NULL,
    content              BYTEA NOT NULL,
    promotion_issue_id   TEXT NOT NULL,
    promoted_comment_id  TEXT,
    created_at           BIGINT NOT NULL
);
CREATE INDEX artifacts_in_order ON artifacts (company_id, created_at, id);
CREATE INDEX artifacts_by_issue ON artifacts (issue_id, created_at, id);
CREATE INDEX artifacts_by_run ON artifacts (run_id, created_at, id);

CREATE TABLE wakes (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    agent_id    TEXT NOT NULL,
    issue_id    TEXT NOT NULL,
    reason      TEXT NOT NULL,
    cause_id    TEXT,
    verdict     TEXT,
    created_at  BIGINT NOT NULL
);
CREATE INDEX wakes_in_order ON wakes (company_id, created_at, id);
CREATE INDEX wakes_by_agent ON wakes (agent_id, created_at, id);

CREATE TABLE runs (
    id                  TEXT PRIMARY KEY,
    company_id          TEXT NOT NULL,
    agent_id            TEXT NOT NULL,
    issue_id            TEXT NOT NULL,
    project_id          TEXT,
    retry_of            TEXT UNIQUE,
    creator             TEXT NOT NULL,
    kind                TEXT NOT NULL,
    status              TEXT NOT NULL,
    stop_reason         TEXT,
    preset              TEXT,
    tainted             BOOLEAN NOT NULL,
    exit_code           BIGINT,
    verdict             TEXT,
    -- What no query needs, as protobuf.
    details             BYTEA NOT NULL,
    holder              TEXT,
    reported            BOOLEAN NOT NULL,
    promotion_issue_id  TEXT,
    timeout_micros      BIGINT NOT NULL,
    lease_micros        BIGINT NOT NULL,
    created_at          BIGINT NOT NULL,
    started_at          BIGINT,
    lease_expires_at    BIGINT,
    ended_at            BIGINT
);
CREATE INDEX runs_in_order ON runs (company_id, created_at, id);
CREATE INDEX runs_by_issue ON runs (issue_id, created_at, id);
CREATE INDEX runs_by_agent ON runs (agent_id, created_at, id);
CREATE INDEX runs_by_lease ON runs (lease_expires_at) WHERE lease_expires_at IS NOT NULL;
CREATE INDEX runs_that_live ON runs (company_id) WHERE ended_at IS NULL;

-- The limits and the usage of a run, an agent, a project or the company.
CREATE TABLE accounts (
    company_id  TEXT NOT NULL,
    id          TEXT NOT NULL,
    level       TEXT NOT NULL,
    state       BYTEA,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (company_id, id)
);
CREATE INDEX accounts_in_order ON accounts (company_id, created_at, id) WHERE level <> 'run';

-- A step's arguments are not here, only digests of them. Its run's lock covers its row.
CREATE TABLE steps (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    run_id      TEXT NOT NULL,
    issue_id    TEXT NOT NULL,
    state       TEXT NOT NULL,
    request_id  BYTEA,
    -- The digest of exactly what its card asks about.
    approval    BYTEA,
    tool        BYTEA NOT NULL,
    intent      BYTEA NOT NULL,
    details     BYTEA NOT NULL,
    -- Sealed, and only for a tool with an outside effect.
    result      BYTEA,
    created_at  BIGINT NOT NULL
);
CREATE INDEX steps_in_order ON steps (company_id, created_at, id);
CREATE INDEX steps_by_run ON steps (run_id, created_at, id);
CREATE INDEX steps_by_request ON steps (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX steps_by_approval ON steps (approval, created_at) WHERE approval IS NOT NULL;
CREATE INDEX steps_that_are_open ON steps (run_id) WHERE state IN ('running', 'awaiting_approval', 'approved');

-- The step that was last granted each key.
CREATE TABLE step_keys (
    issue_id  TEXT NOT NULL,
    digest    BYTEA NOT NULL,
    step_id   TEXT NOT NULL,
    PRIMARY KEY (issue_id, digest)
);

-- Cards that interactions has yet to be told to expire.
CREATE TABLE outbox (
    id          TEXT PRIMARY KEY,
    issue_id    TEXT NOT NULL,
    expiry      TEXT NOT NULL,
    run_id      TEXT,
    created_at  BIGINT NOT NULL
);

-- How far the endings of cards have been followed.
CREATE TABLE card_cursor (
    value  BIGINT NOT NULL
);
INSERT INTO card_cursor (value) VALUES (0);
