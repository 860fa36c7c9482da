-- The bytes that each untrusted run or bridge key has stored in this service on one day, counted from the Unix epoch in UTC.
CREATE TABLE quotas (
    day       BIGINT NOT NULL,
    owner_id  TEXT NOT NULL,
    bytes     BIGINT NOT NULL,
    PRIMARY KEY (day, owner_id)
);
