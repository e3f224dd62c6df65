-- Format 2 only adds, so that a session that was started on format 1's code runs on unharmed.

-- Every other table's `project` is the folder that a session started in. This names its repository.
CREATE TABLE folders (
    path TEXT PRIMARY KEY,
    repository TEXT NOT NULL,
    unchecked INTEGER NOT NULL       -- A session has started there since the disk was looked at.
) WITHOUT ROWID;
CREATE INDEX folders_by_repository ON folders (repository);
CREATE INDEX folders_unchecked ON folders (path) WHERE unchecked;
INSERT INTO folders SELECT project, project, 1 FROM (
    SELECT project FROM sessions UNION SELECT project FROM slot_sums
);

-- Triggers, so that the sessions which the older code books join their repositories too.
CREATE TRIGGER session_added AFTER INSERT ON sessions BEGIN
    INSERT INTO folders VALUES (NEW.project, NEW.project, 1)
    ON CONFLICT (path) DO UPDATE SET unchecked = 1;
END;
CREATE TRIGGER session_moved AFTER UPDATE OF project ON sessions BEGIN
    INSERT INTO folders VALUES (NEW.project, NEW.project, 1)
    ON CONFLICT (path) DO UPDATE SET unchecked = 1;
END;
CREATE TRIGGER slot_added AFTER INSERT ON slot_sums BEGIN
    INSERT INTO folders VALUES (NEW.project, NEW.project, 1) ON CONFLICT (path) DO NOTHING;
END;

-- When a response in the session last came with no usage.
ALTER TABLE sessions ADD COLUMN unmetered_ms INTEGER NOT NULL DEFAULT 0;

-- A row for each time that a loop's git branch changed.
CREATE TABLE branches (
    session TEXT, agent TEXT, at_ms INTEGER, name TEXT NOT NULL,
    PRIMARY KEY (session, agent, at_ms)
) WITHOUT ROWID;

-- Transcripts are read once more, for their branches. Ids keep that from booking anything twice.
DELETE FROM files;
