-- One row for each time that an issue was finished. It replaces `reviews`, which stays only so that replicas of the
-- previous release keep working during a rolling upgrade.
CREATE TABLE review_records (
    id           TEXT PRIMARY KEY,
    issue_id     TEXT NOT NULL,
    run_id       TEXT,
    verdict      TEXT,
    -- The counts, as protobuf.
    findings     BYTEA,
    -- The summary and the findings, with their stamp.
    content      BYTEA,
    artifact_id  TEXT,
    -- The issue is finished with this one now.
    is_current   BOOLEAN NOT NULL,
    created_at   BIGINT NOT NULL
);
CREATE INDEX review_records_by_run ON review_records (issue_id, run_id, created_at);
CREATE INDEX review_records_by_artifact ON review_records (artifact_id) WHERE artifact_id IS NOT NULL;
CREATE INDEX review_records_in_force ON review_records (issue_id) WHERE is_current;

-- The commits, cost and patch notes of a run, sealed.
CREATE TABLE run_results (
    run_id   TEXT PRIMARY KEY,
    content  BYTEA NOT NULL
);

-- What each issue is finished with. Without an artifact, its run is the last one that gave that verdict.
INSERT INTO review_records (id, issue_id, run_id, verdict, findings, content, artifact_id, is_current, created_at)
SELECT issues.id, issues.id,
       COALESCE(artifacts.run_id,
                (SELECT runs.id FROM runs WHERE runs.issue_id = issues.id AND runs.verdict = issues.verdict
                 ORDER BY runs.created_at DESC LIMIT 1)),
       issues.verdict, issues.findings, reviews.content, reviews.artifact_id, TRUE, issues.updated_at
FROM issues
LEFT JOIN reviews ON reviews.issue_id = issues.id
LEFT JOIN artifacts ON artifacts.id = reviews.artifact_id
WHERE issues.verdict IS NOT NULL OR reviews.issue_id IS NOT NULL;

-- Of a review that was replaced, only its artifact's text and its run's verdict were kept.
INSERT INTO review_records (id, issue_id, run_id, verdict, artifact_id, is_current, created_at)
SELECT artifacts.id, artifacts.issue_id, artifacts.run_id, runs.verdict, artifacts.id, FALSE, artifacts.created_at
FROM artifacts
LEFT JOIN runs ON runs.id = artifacts.run_id AND runs.issue_id = artifacts.issue_id
WHERE artifacts.kind = 'review'
  AND NOT EXISTS (SELECT 1 FROM reviews WHERE reviews.issue_id = artifacts.issue_id AND reviews.artifact_id = artifacts.id);
