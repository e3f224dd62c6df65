-- Who spent, who priced it and who paid.
--
-- No table may be dropped. A running session of an earlier release, whose connection is already
-- open, takes a missing table for damage and moves the ledger aside. Any other error makes it
-- connect again, and it then refuses this format.

DROP TRIGGER charge_removed;
DROP TRIGGER charge_changed;
DROP VIEW sum_changes;

-- The defaults are what earlier rows hold. A kind is now also `estimate`: a request that was killed.
ALTER TABLE charges ADD COLUMN app TEXT NOT NULL DEFAULT 'claude-code';
ALTER TABLE charges ADD COLUMN provider TEXT NOT NULL DEFAULT 'anthropic';
ALTER TABLE charges ADD COLUMN payer TEXT NOT NULL DEFAULT 'unknown';
ALTER TABLE charges ADD COLUMN limited INTEGER NOT NULL DEFAULT 1;  -- It counts toward limits.
UPDATE charges SET provider = 'unknown' WHERE model != '' AND model NOT LIKE '%claude%';

-- A killed request's own line, if it has one, is stamped between the charge's time and this.
CREATE TABLE estimates (
    key TEXT PRIMARY KEY, session TEXT NOT NULL, until_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX estimates_by_session ON estimates (session);

ALTER TABLE sessions ADD COLUMN app TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN guarded INTEGER NOT NULL DEFAULT 0;
-- Its requests were seen on the wire, so their lines are in the histories of other sessions.
ALTER TABLE sessions ADD COLUMN proxied INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_proxied ON sessions (id) WHERE proxied;
UPDATE sessions SET app = 'claude-code';

ALTER TABLE accounts ADD COLUMN app TEXT NOT NULL DEFAULT 'claude-code';

ALTER TABLE bounds ADD COLUMN app TEXT NOT NULL DEFAULT '';
ALTER TABLE bounds ADD COLUMN provider TEXT NOT NULL DEFAULT 'unknown';
ALTER TABLE bounds ADD COLUMN payer TEXT NOT NULL DEFAULT 'unknown';
ALTER TABLE bounds ADD COLUMN agent TEXT NOT NULL DEFAULT '';
ALTER TABLE bounds ADD COLUMN model TEXT NOT NULL DEFAULT '';
ALTER TABLE bounds ADD COLUMN made_ms INTEGER NOT NULL DEFAULT 0;

CREATE TABLE pull_requests (
    session TEXT, url TEXT, at_ms INTEGER NOT NULL, PRIMARY KEY (session, url)
) WITHOUT ROWID;

-- The newest figure in each app's history for each window of its subscription's allowance.
CREATE TABLE app_allowances (
    app TEXT,
    window TEXT,
    at_ms INTEGER NOT NULL,
    used REAL NOT NULL,              -- Percent.
    minutes INTEGER NOT NULL,        -- The window's length; 0 if it is not given.
    resets_ms INTEGER,
    plan TEXT NOT NULL,
    PRIMARY KEY (app, window)
) WITHOUT ROWID;

-- Histories are read once more, for their pull requests. Ids keep that from booking anything twice.
DROP TABLE files;
CREATE TABLE files (
    path TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    offset INTEGER NOT NULL,
    place TEXT NOT NULL              -- Only its app's reader knows what this means.
) WITHOUT ROWID;

DROP TABLE cause_files;
CREATE TABLE cause_files (
    path TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    offset INTEGER NOT NULL,
    place TEXT NOT NULL,
    fingerprint INTEGER NOT NULL     -- Of the place.
) WITHOUT ROWID;

ALTER TABLE agent_sums ADD COLUMN plan_cost INTEGER NOT NULL DEFAULT 0;  -- Part of cost.

ALTER TABLE slot_sums RENAME TO earlier_sums;
CREATE TABLE slot_sums (
    slot INTEGER, project TEXT, model TEXT, app TEXT, provider TEXT, payer TEXT, limited INTEGER,
    cost INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL, -- Part of cache_write.
    requests INTEGER NOT NULL,
    PRIMARY KEY (slot, project, model, app, provider, payer, limited)
) WITHOUT ROWID;
INSERT INTO slot_sums SELECT
    slot, project, model, 'claude-code',
    CASE WHEN model = '' OR model LIKE '%claude%' THEN 'anthropic' ELSE 'unknown' END, 'unknown', 1,
    cost, input, output, cache_read, cache_write, cache_write_1h, requests
FROM earlier_sums;
DROP TABLE earlier_sums;

CREATE TRIGGER slot_added AFTER INSERT ON slot_sums BEGIN
    INSERT INTO folders VALUES (NEW.project, NEW.project, 1) ON CONFLICT (path) DO NOTHING;
END;

-- Writing to this view moves both sums, so that `charges.add` and the triggers share one rule.
-- New rows are summed by `charges.add`, in groups: a trigger for each would double a scan's writes.
CREATE VIEW sum_changes AS SELECT
    0 AS sign, session, agent, project, model, app, provider, payer, limited, at_ms, cost,
    input, output, cache_read, cache_write_5m, cache_write_1h, 0 AS requests
FROM charges;

CREATE TRIGGER move_sums INSTEAD OF INSERT ON sum_changes BEGIN
    INSERT INTO agent_sums VALUES (
        NEW.session, NEW.agent, NEW.sign * NEW.cost, NEW.sign * NEW.output, NEW.at_ms,
        NEW.sign * NEW.cost * (NEW.payer = 'plan')
    ) ON CONFLICT (session, agent) DO UPDATE SET
        cost = cost + excluded.cost,
        output = output + excluded.output,
        first_ms = min(first_ms, excluded.first_ms),
        plan_cost = plan_cost + excluded.plan_cost;
    INSERT INTO slot_sums VALUES (
        NEW.at_ms / 900000, NEW.project, NEW.model, NEW.app, NEW.provider, NEW.payer, NEW.limited,
        NEW.sign * NEW.cost, NEW.sign * NEW.input, NEW.sign * NEW.output, NEW.sign * NEW.cache_read,
        NEW.sign * (NEW.cache_write_5m + NEW.cache_write_1h), NEW.sign * NEW.cache_write_1h,
        NEW.sign * NEW.requests
    ) ON CONFLICT (slot, project, model, app, provider, payer, limited) DO UPDATE SET
        cost = cost + excluded.cost,
        input = input + excluded.input,
        output = output + excluded.output,
        cache_read = cache_read + excluded.cache_read,
        cache_write = cache_write + excluded.cache_write,
        cache_write_1h = cache_write_1h + excluded.cache_write_1h,
        requests = requests + excluded.requests;
END;

CREATE TRIGGER charge_removed AFTER DELETE ON charges BEGIN
    INSERT INTO sum_changes VALUES (
        -1, OLD.session, OLD.agent, OLD.project, OLD.model, OLD.app, OLD.provider, OLD.payer,
        OLD.limited, OLD.at_ms, OLD.cost, OLD.input, OLD.output, OLD.cache_read,
        OLD.cache_write_5m, OLD.cache_write_1h, OLD.kind = 'request' AND OLD.part = 0);
    DELETE FROM estimates WHERE OLD.kind = 'estimate' AND key = OLD.key;
END;

CREATE TRIGGER charge_changed AFTER UPDATE ON charges BEGIN
    INSERT INTO sum_changes VALUES (
        -1, OLD.session, OLD.agent, OLD.project, OLD.model, OLD.app, OLD.provider, OLD.payer,
        OLD.limited, OLD.at_ms, OLD.cost, OLD.input, OLD.output, OLD.cache_read,
        OLD.cache_write_5m, OLD.cache_write_1h, OLD.kind = 'request' AND OLD.part = 0
    ), (
        1, NEW.session, NEW.agent, NEW.project, NEW.model, NEW.app, NEW.provider, NEW.payer,
        NEW.limited, NEW.at_ms, NEW.cost, NEW.input, NEW.output, NEW.cache_read,
        NEW.cache_write_5m, NEW.cache_write_1h, NEW.kind = 'request' AND NEW.part = 0);
END;

-- Worktrees that became projects of their own are looked at again.
UPDATE folders SET unchecked = 1 WHERE repository = path;
