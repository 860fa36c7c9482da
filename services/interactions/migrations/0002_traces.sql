-- Of the call that last changed the card.
ALTER TABLE cards ADD COLUMN trace_parent TEXT;
