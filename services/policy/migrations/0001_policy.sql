CREATE TABLE companies (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL UNIQUE,
    -- Raising it takes the lock that orders a company's administrative writes.
    revision    BIGINT NOT NULL,
    created_at  BIGINT NOT NULL
);

CREATE TABLE people (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL REFERENCES companies (id),
    name        TEXT NOT NULL,
    role        TEXT NOT NULL,
    operator    BOOLEAN NOT NULL,
    disabled    BOOLEAN NOT NULL,
    version     BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    UNIQUE (company_id, name)
);

-- All that `apply` declares here. What decides trust has columns; the rest is protobuf.
CREATE TABLE resources (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL REFERENCES companies (id),
    kind        TEXT NOT NULL,
    name        TEXT NOT NULL,
    policy      TEXT,
    disabled    BOOLEAN NOT NULL,
    config      BYTEA NOT NULL,
    version     BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    UNIQUE (company_id, kind, name)
);
CREATE INDEX resources_in_order ON resources (company_id, kind, created_at, id);

CREATE TABLE keys (
    id          TEXT PRIMARY KEY,
    -- Null for a service's key.
    company_id  TEXT REFERENCES companies (id),
    name        TEXT NOT NULL,
    kind        TEXT NOT NULL,
    digest      BYTEA NOT NULL UNIQUE,
    person_id   TEXT REFERENCES people (id),
    agent_id    TEXT REFERENCES resources (id),
    scope       TEXT,
    service     TEXT,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    revoked_at  BIGINT
);
CREATE INDEX keys_in_order ON keys (company_id, created_at, id);

CREATE TABLE signing_keys (
    id            TEXT PRIMARY KEY,
    public_key    BYTEA NOT NULL,
    sealed_seed   BYTEA NOT NULL,
    sealed_under  TEXT NOT NULL,
    created_at    BIGINT NOT NULL
);

-- Only `policy` and `version` ever change.
CREATE TABLE issues (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    project_id  TEXT,
    parent_id   TEXT,
    ancestors   TEXT NOT NULL,
    creator     TEXT NOT NULL,
    policy      TEXT,
    inherited   TEXT,
    tainted     BOOLEAN NOT NULL,
    -- Tells a retried registration from a different one under the same id.
    digest      BYTEA NOT NULL,
    version     BIGINT NOT NULL
);

-- A row with `ended_at` is a tombstone, which nothing revives.
CREATE TABLE grants (
    run_id          TEXT PRIMARY KEY,
    agent_id        TEXT NOT NULL,
    issue_id        TEXT NOT NULL,
    kind            TEXT,
    environment_id  TEXT,
    snapshot        TEXT,
    tainted         BOOLEAN NOT NULL,
    sandboxed       BOOLEAN NOT NULL,
    holder          TEXT,
    holder_key_id   TEXT,
    expires_at      BIGINT NOT NULL,
    ended_at        BIGINT
);
