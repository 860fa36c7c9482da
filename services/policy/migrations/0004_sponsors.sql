-- The untrusted run from which this run's work began, whose quotas it shares.
ALTER TABLE grants ADD COLUMN sponsor_id TEXT;
