CREATE INDEX runs_by_status ON runs (company_id, status, created_at, id);

-- Which webhook wants which event, as the operator's file says. With no company, it wants every company's.
CREATE TABLE subscriptions (
    webhook TEXT NOT NULL,
    event TEXT NOT NULL,
    company_id TEXT,
    PRIMARY KEY (event, webhook)
);

-- What webhooks have yet to be told. It holds ids and enums.
CREATE TABLE notices (
    id TEXT NOT NULL,
    webhook TEXT NOT NULL,
    notice TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (id, webhook)
);
CREATE INDEX notices_that_are_due ON notices (webhook, due_at);

-- For a person's inbox.
ALTER TABLE runs ADD COLUMN halted BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX runs_halted ON runs (company_id, created_at, id) WHERE halted;
CREATE INDEX steps_to_settle ON steps (company_id, created_at, id) WHERE state = 'unknown';
CREATE INDEX runs_by_agent_and_status ON runs (agent_id, status, created_at, id);
