-- The ancestors of the card's issue, as a JSON list. A card without them counts as being on a root.
ALTER TABLE cards ADD COLUMN ancestors TEXT;

-- The untrusted run whose quotas the card counts against, if one made it.
ALTER TABLE cards ADD COLUMN quota_owner_id TEXT;
CREATE INDEX cards_by_quota_owner ON cards (quota_owner_id, state) WHERE quota_owner_id IS NOT NULL;
