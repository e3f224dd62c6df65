-- Beside a request's hold, which is its likely cost: the most that it can cost, and whose it is.
CREATE TABLE bounds (
    id TEXT PRIMARY KEY,
    amount INTEGER NOT NULL,
    process TEXT NOT NULL
) WITHOUT ROWID;

CREATE TRIGGER hold_dropped AFTER DELETE ON holds BEGIN
    DELETE FROM bounds WHERE id = OLD.id;
END;
