-- Of the call that last changed the card.
ALTER TABLE cards ADD COLUMN trace_parent TEXT;

-- Some of a card's items were judged, and it is still pending.
ALTER TABLE events ADD COLUMN is_partial BOOLEAN NOT NULL DEFAULT FALSE;
