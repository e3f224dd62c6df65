-- A window is short_window, weekly or model_weekly. Shares are percentages of it.

-- The newest figure that Claude Code reported for each window.
CREATE TABLE readings (
    window TEXT PRIMARY KEY,
    used REAL NOT NULL,
    resets_ms INTEGER,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL
) WITHOUT ROWID;

-- The last figure from any source, and what the figures so far say about the window's size.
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
