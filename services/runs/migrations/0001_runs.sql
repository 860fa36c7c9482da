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
    kind                TEXT NOT NULL,
    status              TEXT NOT NULL,
    stop_reason         TEXT,
    preset              TEXT,
    tainted             BOOLEAN NOT NULL,
    exit_code           BIGINT,
    verdict             TEXT,
    -- The run's variables, refusals and runtime services.
    lists               BYTEA NOT NULL,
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
