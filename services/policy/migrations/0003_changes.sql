-- The latest changes that bear on trust. Each takes its number under the lock of the counter's row, so the numbers are in
-- commit order.
CREATE TABLE changes (
    number BIGINT PRIMARY KEY,
    subject_id TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
INSERT INTO changes (number, subject_id, created_at) VALUES (1, '', 0);

CREATE TABLE change_counter (
    value BIGINT NOT NULL
);
INSERT INTO change_counter (value) VALUES (1);

CREATE INDEX keys_by_agent ON keys (agent_id) WHERE agent_id IS NOT NULL;
