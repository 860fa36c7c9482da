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
