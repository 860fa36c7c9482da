-- An operator's list has the records of no company too, in one order.
DROP INDEX audit_in_order;
CREATE INDEX audit_in_order ON audit (created_at, id);
CREATE INDEX audit_refused ON audit (created_at, id) WHERE refused;
