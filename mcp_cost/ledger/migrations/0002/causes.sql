-- What `why` has read. It keeps bookmarks of its own, so that no turn or report waits for it.
CREATE TABLE cause_files (
    path TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    inode TEXT NOT NULL,
    offset INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    cursor TEXT NOT NULL
) WITHOUT ROWID;

-- The files in which each session's responses were found.
CREATE TABLE cause_sessions (session TEXT, path TEXT, PRIMARY KEY (session, path)) WITHOUT ROWID;

-- For the responses in one stretch of a file, as JSON: the names and sizes of what each one's
-- request added to the context. Never text.
CREATE TABLE cause_sizes (
    path TEXT NOT NULL, offset INTEGER NOT NULL, entries TEXT NOT NULL, UNIQUE (path, offset)
);

-- Each session's last result, as JSON. It holds while the stamp of its charges and files does.
CREATE TABLE cause_splits (session TEXT PRIMARY KEY, stamp TEXT NOT NULL, split TEXT NOT NULL);
