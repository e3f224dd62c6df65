-- A ledger as format 1 wrote it. Never edit or regenerate it.
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE agent_sums (
    session TEXT, agent TEXT, cost INTEGER NOT NULL, output INTEGER NOT NULL,
    first_ms INTEGER NOT NULL,       -- None of the loop's charges is earlier.
    PRIMARY KEY (session, agent)
) WITHOUT ROWID;
INSERT INTO "agent_sums" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831','',6620000,150,1798216752426);
CREATE TABLE agents (
    session TEXT, id TEXT, type TEXT NOT NULL, PRIMARY KEY (session, id)
) WITHOUT ROWID;
CREATE TABLE calibrations (
    window TEXT PRIMARY KEY,
    used REAL NOT NULL,
    resets_ms INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL,
    budget INTEGER NOT NULL,         -- Weighted tokens; 0 until one is learnt.
    budget_ms INTEGER NOT NULL,
    peak INTEGER NOT NULL,           -- The largest budget that a recent figure implied.
    peak_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE calls (
    id TEXT PRIMARY KEY, session TEXT NOT NULL, agent TEXT NOT NULL, at_ms INTEGER NOT NULL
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
INSERT INTO "charges" VALUES('msg_85055f8f6b014ef2b765',0,'request','777ab728-2337-48bd-ac0a-5a896dbd1831','','/home/user/project',1798216752426,'claude-opus-5-6',100,50,0,0,0,0,0,0,100,1,140000,140000,1,NULL);
INSERT INTO "charges" VALUES('msg_fc6ac83ac8414a71a58c',0,'request','777ab728-2337-48bd-ac0a-5a896dbd1831','','/home/user/project',1798216752594,'claude-opus-5-6',100,50,0,0,0,0,0,0,100,1,140000,140000,1,NULL);
INSERT INTO "charges" VALUES('msg_312a9f87064642d7aebf',0,'request','777ab728-2337-48bd-ac0a-5a896dbd1831','','/home/user/project',1798216752784,'claude-opus-5-6',100,50,0,0,0,0,0,0,100,1,140000,140000,1,NULL);
INSERT INTO "charges" VALUES('exit:777ab728-2337-48bd-ac0a-5a896dbd1831:6620000:1798216752784',0,'unitemised','777ab728-2337-48bd-ac0a-5a896dbd1831','','/home/user/project',1798216752784,'',0,0,0,0,0,0,0,0,0,1,6200000,0,1,NULL);
CREATE TABLE cli_totals (
    session TEXT, total INTEGER, at_ms INTEGER NOT NULL, live INTEGER NOT NULL,
    PRIMARY KEY (session, total)
) WITHOUT ROWID;
INSERT INTO "cli_totals" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831',6620000,1798216752784,0);
CREATE TABLE context_items (
    project TEXT,
    kind TEXT,                       -- tool, deferred (a tool), skill, agent or memory
    owner TEXT,                      -- The MCP server, the plugin, or a memory file's scope.
    name TEXT,
    tokens INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    PRIMARY KEY (project, kind, owner, name)
) WITHOUT ROWID;
CREATE TABLE context_readings (project TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE copies (session TEXT, key TEXT, PRIMARY KEY (session, key)) WITHOUT ROWID;
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    at_ms INTEGER NOT NULL,
    session TEXT NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    key TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE files (
    path TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    inode TEXT NOT NULL,
    offset INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    cursor TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "files" VALUES('/home/user/.claude/projects/-home-user-project/777ab728-2337-48bd-ac0a-5a896dbd1831.jsonl','2531994:16745:1798228399688907877:1798232363424319059','2531994',16745,4121856054,'{"at_ms": 1798216752784}');
CREATE TABLE grants (
    session TEXT, key TEXT, amount INTEGER NOT NULL, PRIMARY KEY (session, key)
) WITHOUT ROWID;
CREATE TABLE guards (
    session TEXT PRIMARY KEY,
    seen_ms INTEGER NOT NULL,
    process TEXT NOT NULL,           -- Claude Code's process id and start time.
    state TEXT NOT NULL
);
CREATE TABLE holds (
    id TEXT PRIMARY KEY,
    root TEXT NOT NULL,
    session TEXT NOT NULL,
    project TEXT NOT NULL,
    amount INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "meta" VALUES('scanned_ms','1798232363431');
CREATE TABLE prompts (session TEXT, at_ms INTEGER, PRIMARY KEY (session, at_ms)) WITHOUT ROWID;
INSERT INTO "prompts" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831',1798216752248);
CREATE TABLE readings (
    window TEXT PRIMARY KEY,
    used REAL NOT NULL,
    resets_ms INTEGER,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE runs (
    session TEXT, since_ms INTEGER, growth INTEGER NOT NULL, at_ms INTEGER NOT NULL,
    PRIMARY KEY (session, since_ms)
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
INSERT INTO "sessions" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831','/home/user/project',1798216752248,1798216752170,0,NULL,0);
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
INSERT INTO "slot_sums" VALUES(1998018,'/home/user/project','',6200000,0,0,0,0,0,0);
INSERT INTO "slot_sums" VALUES(1998018,'/home/user/project','claude-opus-5-6',420000,300,150,0,0,0,3);
CREATE TABLE team_accounts (
    route TEXT NOT NULL,
    session TEXT NOT NULL,
    state TEXT NOT NULL,
    swept_ms INTEGER,                -- When the last of its spend was put in the outbox.
    PRIMARY KEY (route, session)
) WITHOUT ROWID;
CREATE TABLE team_outbox (
    route TEXT NOT NULL,
    key TEXT NOT NULL,               -- The idempotency key.
    session TEXT NOT NULL,
    kind TEXT NOT NULL,              -- See team/outbox.py.
    body TEXT NOT NULL,
    answer TEXT,
    due_ms INTEGER,                  -- When to start a courier for it; NULL while it needs none.
    UNIQUE (route, key)
);
CREATE TABLE uses (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, session TEXT NOT NULL, at_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX guards_by_time ON guards (seen_ms);
CREATE INDEX guards_by_process ON guards (process);
CREATE INDEX sessions_by_root ON sessions (root) WHERE root IS NOT NULL;
CREATE INDEX charges_by_session ON charges (session, at_ms);
CREATE UNIQUE INDEX charges_by_ticket ON charges (ticket) WHERE ticket IS NOT NULL;
CREATE INDEX charges_awaiting_line ON charges (session, agent, at_ms) WHERE ticket = key;
CREATE INDEX charges_unitemised ON charges (session, at_ms) WHERE kind = 'unitemised';
CREATE INDEX charges_unpriced ON charges (model) WHERE priced = 0;
CREATE INDEX copies_by_key ON copies (key);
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
CREATE INDEX charges_large_writes ON charges (at_ms)
WHERE 4 * (cache_write_5m + cache_write_1h) > cache_read;
CREATE INDEX team_outbox_by_due ON team_outbox (route, due_ms);
COMMIT;
PRAGMA user_version = 1;
