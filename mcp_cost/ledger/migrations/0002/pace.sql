-- Readings and calibrations, apart for each subscription account. The first release's two tables
-- stay for a session that still runs it, and what they hold belongs to account 0.

CREATE TABLE accounts (
    id INTEGER PRIMARY KEY,
    login TEXT NOT NULL              -- A digest of Claude Code's login; empty if none was seen.
);
INSERT INTO accounts VALUES (0, '');

CREATE TABLE account_readings (
    account INTEGER,
    window TEXT,                     -- Also spend_limit, a gateway's.
    used REAL NOT NULL,
    resets_ms INTEGER,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL,
    PRIMARY KEY (account, window)
) WITHOUT ROWID;
INSERT INTO account_readings SELECT 0, * FROM readings;

CREATE TABLE account_calibrations (
    account INTEGER,
    window TEXT,
    used REAL NOT NULL,
    resets_ms INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL,
    budget INTEGER NOT NULL,
    budget_ms INTEGER NOT NULL,
    peak INTEGER NOT NULL,
    peak_ms INTEGER NOT NULL,
    PRIMARY KEY (account, window)
) WITHOUT ROWID;
INSERT INTO account_calibrations SELECT 0, * FROM calibrations;

-- Which account paid for a session, and when. Account -1 is an API key or a gateway.
CREATE TABLE payers (
    session TEXT,
    since_ms INTEGER,
    until_ms INTEGER NOT NULL,
    account INTEGER NOT NULL,
    noted_ms INTEGER NOT NULL,
    PRIMARY KEY (session, since_ms)
) WITHOUT ROWID;

-- How far the week went up between two readings that were hours apart.
CREATE TABLE rises (
    account INTEGER,
    since_ms INTEGER NOT NULL,
    until_ms INTEGER,
    percent REAL NOT NULL,
    PRIMARY KEY (account, until_ms)
) WITHOUT ROWID;
