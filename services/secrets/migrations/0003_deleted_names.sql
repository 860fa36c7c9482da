-- The names of deleted secrets, for their access records.
CREATE TABLE deleted_secrets (
    id          TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    name        TEXT NOT NULL
);
CREATE INDEX deleted_secrets_by_name ON deleted_secrets (company_id, name);
