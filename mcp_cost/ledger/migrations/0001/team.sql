-- A route names one budget on one server, so that nothing is ever sent to another.

-- What is to be said to a team's server. A row is saved before it is sent, and a charge is
-- deleted only when the server has confirmed it.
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
CREATE INDEX team_outbox_by_due ON team_outbox (route, due_ms);

-- The slices that a session has leased, and what it has drawn.
CREATE TABLE team_accounts (
    route TEXT NOT NULL,
    session TEXT NOT NULL,
    state TEXT NOT NULL,
    swept_ms INTEGER,                -- When the last of its spend was put in the outbox.
    PRIMARY KEY (route, session)
) WITHOUT ROWID;
