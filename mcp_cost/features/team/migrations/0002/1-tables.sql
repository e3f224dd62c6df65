-- Clients of the first version go on working, so nothing that they use is renamed or removed.

CREATE TABLE mcp_cost.migrations (version integer PRIMARY KEY);

ALTER TABLE mcp_cost.budgets
    ADD only_roles text[],  -- Who may spend it. NULL is every member.
    ADD webhook text,
    ADD alert_percents integer[] NOT NULL DEFAULT '{}';

CREATE TABLE mcp_cost.turns (
    budget text PRIMARY KEY REFERENCES mcp_cost.budgets,
    taken bigint NOT NULL
);

ALTER TABLE mcp_cost.holds
    ADD drawn bigint NOT NULL DEFAULT 0,  -- The part that is charged already.
    ADD repository text NOT NULL DEFAULT '' CHECK (length(repository) <= 256);
CREATE INDEX holds_by_expiry ON mcp_cost.holds (budget, expires_at);

ALTER TABLE mcp_cost.charges
    ADD repository text NOT NULL DEFAULT '' CHECK (length(repository) <= 256),
    ADD branch text NOT NULL DEFAULT '' CHECK (length(branch) <= 256);

CREATE TABLE mcp_cost.repository_days (
    budget text REFERENCES mcp_cost.budgets,
    repository text,
    day date,
    amount bigint NOT NULL,
    PRIMARY KEY (budget, repository, day)
);

-- A limit is known by its budget, a kind, a name and a period. The kind is 'team', which has no
-- name and is set in `budgets`, or 'member' or 'repository', which are set here.
CREATE TABLE mcp_cost.caps (
    budget text REFERENCES mcp_cost.budgets,
    kind text CHECK (kind IN ('member', 'repository')),
    name text,
    period text CHECK (period IN ('day', 'week', 'month')),
    amount bigint NOT NULL CHECK (amount >= 0),
    PRIMARY KEY (budget, kind, name, period)
);

CREATE TABLE mcp_cost.increases (
    budget text REFERENCES mcp_cost.budgets,
    kind text,
    name text,
    period text,
    amount bigint NOT NULL CHECK (amount >= 0),
    ends_at timestamptz NOT NULL,
    PRIMARY KEY (budget, kind, name, period)
);

CREATE TABLE mcp_cost.stops (
    budget text REFERENCES mcp_cost.budgets,
    member text,
    key text CHECK (length(key) BETWEEN 1 AND 256),
    day date NOT NULL,
    repository text NOT NULL CHECK (length(repository) <= 256),
    PRIMARY KEY (budget, member, key)
);

CREATE TABLE mcp_cost.alerts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    budget text NOT NULL REFERENCES mcp_cost.budgets,
    kind text NOT NULL,
    name text NOT NULL,
    period text NOT NULL,
    began date NOT NULL,
    percent integer NOT NULL,  -- 0 for a stop.
    member text NOT NULL,  -- Whose charge or stop raised it.
    spent bigint NOT NULL,
    most bigint NOT NULL,
    resets_at timestamptz NOT NULL,
    due_at timestamptz,  -- When a member may next try to send it. NULL once it is sent.
    problem text CHECK (length(problem) <= 256),  -- Why the last try failed.
    UNIQUE (budget, kind, name, period, began, percent)
);
CREATE INDEX unsent_alerts ON mcp_cost.alerts (budget, due_at) WHERE due_at IS NOT NULL;
