-- When a session in each project last reported what its context holds.
CREATE TABLE context_readings (project TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID;

-- What those readings held. A row outlives its reading, so a disabled plugin keeps its size.
CREATE TABLE context_items (
    project TEXT,
    kind TEXT,                       -- tool, deferred (a tool), skill, agent or memory
    owner TEXT,                      -- The MCP server, the plugin, or a memory file's scope.
    name TEXT,
    tokens INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    PRIMARY KEY (project, kind, owner, name)
) WITHOUT ROWID;
