ALTER TABLE secrets ADD COLUMN expires_at BIGINT;
CREATE INDEX secrets_by_expiry ON secrets (expires_at) WHERE expires_at IS NOT NULL;

-- The one run that a binding is for.
ALTER TABLE bindings ADD COLUMN run_id TEXT;

CREATE INDEX access_records_refused ON access_records (company_id, created_at, id) WHERE reason IS NOT NULL;
