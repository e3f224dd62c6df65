-- The few requests that can be cache rewrites, so that a report need not walk all the others.
CREATE INDEX charges_large_writes ON charges (at_ms)
WHERE 4 * (cache_write_5m + cache_write_1h) > cache_read;
