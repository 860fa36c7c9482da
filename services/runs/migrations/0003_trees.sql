-- An issue's progress, handoff and workspace, as protobuf, and with its stamp what the handoff asks for.
ALTER TABLE issues ADD COLUMN details BYTEA;
ALTER TABLE issues ADD COLUMN action BYTEA;
-- 1 is the most urgent.
ALTER TABLE issues ADD COLUMN priority BIGINT NOT NULL DEFAULT 3;
ALTER TABLE issues ADD COLUMN for_person BOOLEAN NOT NULL DEFAULT FALSE;
-- Someone has been asked to review or unblock it.
ALTER TABLE issues ADD COLUMN handed_on BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE issues ADD COLUMN repository TEXT NOT NULL DEFAULT '';
-- It has an assignee only because someone started a run on it by hand.
ALTER TABLE issues ADD COLUMN borrowed BOOLEAN NOT NULL DEFAULT FALSE;
-- No run is dispatched on it before this.
ALTER TABLE issues ADD COLUMN rest_until BIGINT NOT NULL DEFAULT 0;
-- When to make sure that it has a next step.
ALTER TABLE issues ADD COLUMN check_at BIGINT;
-- If a run made it, the issue that all that work began from.
ALTER TABLE issues ADD COLUMN origin_id TEXT;
ALTER TABLE issues ADD COLUMN idempotency_key BYTEA;
CREATE INDEX issues_to_check ON issues (check_at) WHERE check_at IS NOT NULL;
CREATE INDEX issues_for_people ON issues (company_id, created_at, id) WHERE for_person;
CREATE INDEX issues_by_origin ON issues (origin_id) WHERE origin_id IS NOT NULL;
CREATE UNIQUE INDEX issues_by_key ON issues (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX subtrees_by_issue ON subtrees (issue_id);

-- A wake for a person has no agent, and SQLite cannot make a column optional.
CREATE TABLE new_wakes (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    agent_id    TEXT,
    issue_id    TEXT NOT NULL,
    reason      TEXT NOT NULL,
    cause_id    TEXT,
    verdict     TEXT,
    created_at  BIGINT NOT NULL,
    run_id      TEXT,
    outcomes    BYTEA
);
INSERT INTO new_wakes (id, company_id, agent_id, issue_id, reason, cause_id, verdict, created_at)
SELECT id, company_id, agent_id, issue_id, reason, cause_id, verdict, created_at FROM wakes;
DROP TABLE wakes;
ALTER TABLE new_wakes RENAME TO wakes;
CREATE INDEX wakes_in_order ON wakes (company_id, created_at, id);
CREATE INDEX wakes_by_agent ON wakes (agent_id, created_at, id);
CREATE INDEX wakes_by_issue ON wakes (issue_id, created_at, id);
CREATE INDEX wakes_by_run ON wakes (run_id, created_at, id);

UPDATE issues
SET check_at = 0, borrowed = id NOT IN (SELECT issue_id FROM wakes WHERE reason = 'issue_assigned')
WHERE assignee_id IS NOT NULL AND status IN ('todo', 'in_progress');

-- One row for each company, which is locked by whoever changes how its issues stand to each other.
CREATE TABLE graphs (
    company_id  TEXT PRIMARY KEY,
    -- When one of its runs was last dispatched.
    served_at   BIGINT NOT NULL,
    changed_at  BIGINT NOT NULL
);

CREATE TABLE blockers (
    issue_id    TEXT NOT NULL,
    blocker_id  TEXT NOT NULL,
    PRIMARY KEY (issue_id, blocker_id)
);
CREATE INDEX blockers_by_blocker ON blockers (blocker_id);

-- The runs that wakes have queued. A row is covered by its issue's lock.
CREATE TABLE queue (
    run_id       TEXT PRIMARY KEY,
    company_id   TEXT NOT NULL,
    issue_id     TEXT NOT NULL,
    agent_id     TEXT NOT NULL,
    is_watchdog  BOOLEAN NOT NULL,
    -- One of its wakes cannot wait for the issue's blockers, or for whoever it was handed to.
    urgent       BOOLEAN NOT NULL,
    -- While this is ahead, a dispatcher is claiming it, or it is a watchdog's retry that must wait.
    taken_until  BIGINT NOT NULL,
    created_at   BIGINT NOT NULL,
    woken_at     BIGINT NOT NULL,
    UNIQUE (issue_id, agent_id, is_watchdog)
);
CREATE INDEX queue_by_agent ON queue (agent_id);
CREATE INDEX queue_by_wake ON queue (woken_at);
CREATE INDEX runs_running ON runs (agent_id, company_id) WHERE lease_expires_at IS NOT NULL;

-- The cards that are open, as far as their events have been followed. Those up to `replayed_until` were applied
-- before this table existed, and are read again only to fill it.
CREATE TABLE pending_cards (
    card_id   TEXT PRIMARY KEY,
    issue_id  TEXT NOT NULL
);
CREATE INDEX pending_cards_by_issue ON pending_cards (issue_id);
ALTER TABLE card_cursor ADD COLUMN replayed_until BIGINT NOT NULL DEFAULT 0;
UPDATE card_cursor SET replayed_until = value, value = 0;

CREATE TABLE documents (
    id           TEXT PRIMARY KEY,
    issue_id     TEXT NOT NULL,
    name_digest  BYTEA NOT NULL,
    revision     BIGINT NOT NULL,
    is_latest    BOOLEAN NOT NULL,
    name         BYTEA NOT NULL,
    body         BYTEA NOT NULL,
    author       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    UNIQUE (issue_id, name_digest, revision)
);

CREATE TABLE watchdogs (
    issue_id      TEXT PRIMARY KEY,
    agent_id      TEXT NOT NULL,
    instructions  BYTEA NOT NULL,
    -- Wakes from before this were an earlier watchdog's.
    set_at        BIGINT NOT NULL,
    check_at      BIGINT
);
CREATE INDEX watchdogs_to_check ON watchdogs (check_at) WHERE check_at IS NOT NULL;

-- Sealed pieces of what agents printed.
CREATE TABLE logs (
    run_id      TEXT NOT NULL,
    first_byte  BIGINT NOT NULL,
    next_byte   BIGINT NOT NULL,
    content     BYTEA NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (run_id, first_byte)
);
CREATE INDEX logs_by_age ON logs (created_at);

-- The accounts that are paused, where dispatch can see it. A claim looks at the account itself.
CREATE TABLE pauses (
    company_id  TEXT NOT NULL,
    id          TEXT NOT NULL,
    PRIMARY KEY (company_id, id)
);
