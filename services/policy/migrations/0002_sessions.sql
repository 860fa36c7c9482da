-- The issuer and the subject under which an OpenID provider knows them.
ALTER TABLE people ADD COLUMN subject TEXT;
CREATE UNIQUE INDEX people_by_subject ON people (subject) WHERE subject IS NOT NULL;

ALTER TABLE keys ADD COLUMN is_session BOOLEAN NOT NULL DEFAULT FALSE;
-- The key that made the code for this session.
ALTER TABLE keys ADD COLUMN maker_id TEXT;
CREATE INDEX keys_by_maker ON keys (maker_id) WHERE maker_id IS NOT NULL;
CREATE INDEX sessions_by_expiry ON keys (expires_at) WHERE is_session;

CREATE TABLE sign_in_codes (
    digest BYTEA PRIMARY KEY,
    company_id TEXT NOT NULL,
    person_id TEXT NOT NULL,
    maker_id TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sign_in_codes_by_expiry ON sign_in_codes (expires_at);
