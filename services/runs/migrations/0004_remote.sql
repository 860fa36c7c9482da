-- Of the call that caused it.
ALTER TABLE wakes ADD COLUMN trace_parent TEXT;

-- A person queued it, with a workspace of their own.
ALTER TABLE queue ADD COLUMN submitted BOOLEAN NOT NULL DEFAULT FALSE;

-- Sealed pieces of what goes to such a run, and comes back from it.
CREATE TABLE parcels (
    run_id      TEXT NOT NULL,
    parcel      TEXT NOT NULL,
    number      BIGINT NOT NULL,
    content     BYTEA NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (run_id, parcel, number)
);
CREATE INDEX parcels_by_age ON parcels (created_at);
