-- Times are milliseconds since the epoch. Money is microcents (10^-8 USD).

CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE files (
    path TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    inode TEXT NOT NULL,
    offset INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    cursor TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL DEFAULT '',
    project_ms INTEGER,              -- The earliest line seen names the project.
    born_ms INTEGER,                 -- A request older than this is a copy.
    compacted_ms INTEGER NOT NULL DEFAULT 0,
    root TEXT,                       -- For a nested run, the session whose budget it spends.
    copied INTEGER NOT NULL DEFAULT 0  -- Whether another session may hold copies of its requests.
) WITHOUT ROWID;
CREATE INDEX sessions_by_root ON sessions (root) WHERE root IS NOT NULL;

CREATE TABLE agents (
    session TEXT, id TEXT, type TEXT NOT NULL, PRIMARY KEY (session, id)
) WITHOUT ROWID;

CREATE TABLE prompts (session TEXT, at_ms INTEGER, PRIMARY KEY (session, at_ms)) WITHOUT ROWID;

-- Uses of MCP tools and of plugins' skills, commands and agents.
CREATE TABLE uses (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, session TEXT NOT NULL, at_ms INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE charges (
    key TEXT NOT NULL,
    part INTEGER NOT NULL,           -- 0 is the request; higher parts are its extra passes.
    kind TEXT NOT NULL,              -- request, unitemised or external
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    project TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write_5m INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL,
    searches INTEGER NOT NULL,
    fast INTEGER NOT NULL,
    us INTEGER NOT NULL,
    context INTEGER NOT NULL,
    final INTEGER NOT NULL,
    cost INTEGER NOT NULL,
    list_cost INTEGER NOT NULL,      -- What Claude Code's own total holds for this row.
    priced INTEGER NOT NULL,
    ticket TEXT,                     -- The relay's name for it; equal to key until its line is read.
    UNIQUE (key, part)
);
CREATE INDEX charges_by_session ON charges (session, at_ms);
CREATE UNIQUE INDEX charges_by_ticket ON charges (ticket) WHERE ticket IS NOT NULL;
CREATE INDEX charges_awaiting_line ON charges (session, agent, at_ms) WHERE ticket = key;
CREATE INDEX charges_unitemised ON charges (session, at_ms) WHERE kind = 'unitemised';
CREATE INDEX charges_unpriced ON charges (model) WHERE priced = 0;

-- Requests that appear in a session's transcript but were made by another session.
CREATE TABLE copies (session TEXT, key TEXT, PRIMARY KEY (session, key)) WITHOUT ROWID;
CREATE INDEX copies_by_key ON copies (key);

-- Claude Code's running total for a whole session: cost-state lines and the status line.
CREATE TABLE cli_totals (
    session TEXT, total INTEGER, at_ms INTEGER NOT NULL, live INTEGER NOT NULL,
    PRIMARY KEY (session, total)
) WITHOUT ROWID;

-- How far that total has grown during one relayed process.
CREATE TABLE runs (
    session TEXT, since_ms INTEGER, growth INTEGER NOT NULL, at_ms INTEGER NOT NULL,
    PRIMARY KEY (session, since_ms)
) WITHOUT ROWID;

-- Two running sums keep the gate's time flat however long the ledger grows. A slot is a quarter
-- of an hour, on which midnight falls in every time zone.
CREATE TABLE agent_sums (
    session TEXT, agent TEXT, cost INTEGER NOT NULL, output INTEGER NOT NULL,
    first_ms INTEGER NOT NULL,       -- None of the loop's charges is earlier.
    PRIMARY KEY (session, agent)
) WITHOUT ROWID;

CREATE TABLE slot_sums (
    slot INTEGER, project TEXT, model TEXT,
    cost INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL, -- Part of cache_write.
    requests INTEGER NOT NULL,
    PRIMARY KEY (slot, project, model)
) WITHOUT ROWID;

-- Writing to this view moves both sums, so that `charges.add` and the triggers share one rule.
-- New rows are summed by `charges.add`, in groups: a trigger for each would double a scan's writes.
CREATE VIEW sum_changes AS SELECT
    0 AS sign, session, agent, project, model, at_ms, cost, input, output, cache_read,
    cache_write_5m, cache_write_1h, 0 AS requests
FROM charges;

CREATE TRIGGER move_sums INSTEAD OF INSERT ON sum_changes BEGIN
    INSERT INTO agent_sums VALUES (
        NEW.session, NEW.agent, NEW.sign * NEW.cost, NEW.sign * NEW.output, NEW.at_ms
    ) ON CONFLICT (session, agent) DO UPDATE SET
        cost = cost + excluded.cost,
        output = output + excluded.output,
        first_ms = min(first_ms, excluded.first_ms);
    INSERT INTO slot_sums VALUES (
        NEW.at_ms / 900000, NEW.project, NEW.model, NEW.sign * NEW.cost, NEW.sign * NEW.input,
        NEW.sign * NEW.output, NEW.sign * NEW.cache_read,
        NEW.sign * (NEW.cache_write_5m + NEW.cache_write_1h), NEW.sign * NEW.cache_write_1h,
        NEW.sign * NEW.requests
    ) ON CONFLICT (slot, project, model) DO UPDATE SET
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
        -1, OLD.session, OLD.agent, OLD.project, OLD.model, OLD.at_ms, OLD.cost,
        OLD.input, OLD.output, OLD.cache_read, OLD.cache_write_5m, OLD.cache_write_1h,
        OLD.kind = 'request' AND OLD.part = 0);
END;

CREATE TRIGGER charge_changed AFTER UPDATE ON charges BEGIN
    INSERT INTO sum_changes VALUES (
        -1, OLD.session, OLD.agent, OLD.project, OLD.model, OLD.at_ms, OLD.cost,
        OLD.input, OLD.output, OLD.cache_read, OLD.cache_write_5m, OLD.cache_write_1h,
        OLD.kind = 'request' AND OLD.part = 0
    ), (
        1, NEW.session, NEW.agent, NEW.project, NEW.model, NEW.at_ms, NEW.cost,
        NEW.input, NEW.output, NEW.cache_read, NEW.cache_write_5m, NEW.cache_write_1h,
        NEW.kind = 'request' AND NEW.part = 0);
END;
