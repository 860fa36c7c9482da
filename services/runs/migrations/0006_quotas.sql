-- The untrusted run or bridge key whose quotas the issue counts against, if one made it.
ALTER TABLE issues ADD COLUMN quota_owner_id TEXT;
CREATE INDEX issues_by_quota_owner ON issues (quota_owner_id) WHERE quota_owner_id IS NOT NULL;
-- A run was untrusted if what it wrote on the issue that it made is in quarantine.
UPDATE issues SET quota_owner_id = (
    SELECT MIN(run_id) FROM artifacts WHERE artifacts.issue_id = issues.id AND issues.creator LIKE '%' || artifacts.run_id || '%'
) WHERE origin_id IS NOT NULL;

-- The issues that an untrusted run or bridge key has put before people. The graph's lock covers it.
CREATE TABLE inbox_entries (
    issue_id    TEXT PRIMARY KEY,
    company_id  TEXT NOT NULL,
    owner_id    TEXT NOT NULL,
    -- `shown`, `held` until its owner has room, or `withdrawn` by its owner before any person acted.
    state       TEXT NOT NULL,
    created_at  BIGINT NOT NULL
);
CREATE INDEX inbox_entries_by_owner ON inbox_entries (owner_id, state, created_at);
CREATE INDEX inbox_entries_held ON inbox_entries (company_id, owner_id) WHERE state = 'held';

-- A blocker has closed, and the next sweep is to tell this dependent. The graph's lock covers it.
CREATE TABLE closed_blockers (
    issue_id    TEXT NOT NULL,
    blocker_id  TEXT NOT NULL,
    PRIMARY KEY (issue_id, blocker_id)
);

-- The search for a cycle reads both ends of an edge from the index.
DROP INDEX blockers_by_blocker;
CREATE INDEX blockers_by_blocker ON blockers (blocker_id, issue_id);
