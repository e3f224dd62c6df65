-- What each guarded session's guard last published, for status, nested runs and the fallback.
CREATE TABLE guards (
    session TEXT PRIMARY KEY,
    seen_ms INTEGER NOT NULL,
    process TEXT NOT NULL,           -- Claude Code's process id and start time.
    state TEXT NOT NULL
);
CREATE INDEX guards_by_time ON guards (seen_ms);
CREATE INDEX guards_by_process ON guards (process);

-- Money set aside for requests in flight and, by the model, for other paid work.
CREATE TABLE holds (
    id TEXT PRIMARY KEY,
    root TEXT NOT NULL,
    session TEXT NOT NULL,
    project TEXT NOT NULL,
    amount INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
) WITHOUT ROWID;

-- Which session made a call to our MCP server, which is told only the call's id.
CREATE TABLE calls (
    id TEXT PRIMARY KEY, session TEXT NOT NULL, agent TEXT NOT NULL, at_ms INTEGER NOT NULL
) WITHOUT ROWID;

-- Budget that the server granted. The guard takes it up only as far as its pinned ceilings.
CREATE TABLE grants (
    session TEXT, key TEXT, amount INTEGER NOT NULL, PRIMARY KEY (session, key)
) WITHOUT ROWID;

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    at_ms INTEGER NOT NULL,
    session TEXT NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    key TEXT NOT NULL,
    text TEXT NOT NULL
);
