-- The id of the first master key, so that replicas which start together agree on one. It holds no key.
CREATE TABLE master_keys (
    position  BIGINT PRIMARY KEY,
    id        TEXT NOT NULL
);

CREATE TABLE secrets (
    id              TEXT PRIMARY KEY,
    company_id      TEXT NOT NULL,
    name            TEXT NOT NULL,
    latest_version  BIGINT NOT NULL,
    provider        TEXT NOT NULL,
    disabled        BOOLEAN NOT NULL,
    revision        BIGINT NOT NULL,
    created_at      BIGINT NOT NULL,
    updated_at      BIGINT NOT NULL,
    UNIQUE (company_id, name)
);
CREATE INDEX secrets_in_order ON secrets (company_id, created_at, id);

-- `sealed` is the version's material under a data key of its own, which `master_key_id` wraps.
CREATE TABLE versions (
    secret_id      TEXT NOT NULL REFERENCES secrets (id),
    version        BIGINT NOT NULL,
    company_id     TEXT NOT NULL,
    master_key_id  TEXT NOT NULL,
    wrapped_key    BYTEA NOT NULL,
    sealed         BYTEA NOT NULL,
    PRIMARY KEY (secret_id, version)
);

CREATE TABLE bindings (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    name        TEXT NOT NULL,
    secret_id   TEXT NOT NULL REFERENCES secrets (id),
    -- Null follows the latest.
    version     BIGINT,
    owner       TEXT NOT NULL,
    target_id   TEXT NOT NULL,
    mode        TEXT NOT NULL,
    env_name    TEXT,
    route       BYTEA,
    created_at  BIGINT NOT NULL,
    UNIQUE (company_id, name)
);
CREATE INDEX bindings_in_order ON bindings (company_id, created_at, id);
CREATE INDEX bindings_by_target ON bindings (target_id);
CREATE INDEX bindings_by_secret ON bindings (secret_id);

CREATE TABLE access_records (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    actor_kind  TEXT NOT NULL,
    actor_id    TEXT NOT NULL,
    agent_id    TEXT,
    mode        TEXT NOT NULL,
    secret_id   TEXT,
    binding_id  TEXT,
    version     BIGINT,
    -- Null when the use was allowed.
    reason      TEXT,
    created_at  BIGINT NOT NULL
);
CREATE INDEX access_records_in_order ON access_records (company_id, created_at, id);
CREATE INDEX access_records_by_secret ON access_records (secret_id, created_at, id);
CREATE INDEX access_records_by_actor ON access_records (actor_id, created_at, id);
