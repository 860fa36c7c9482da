-- The review that an issue was last finished with, and its stamp.
CREATE TABLE reviews (
    issue_id     TEXT PRIMARY KEY,
    content      BYTEA NOT NULL,
    artifact_id  TEXT
);
