-- Workspace format 1. Times are seconds since 1970, and "info" columns hold JSON objects.

CREATE TABLE IF NOT EXISTS scans (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,         -- the file name under which clients download it
    modality TEXT,              -- null until a file that does not say has been read
    fingerprint TEXT NOT NULL,  -- changes when the voxels may have; "kept-…" if it is under cases/
    info TEXT NOT NULL,
    added REAL NOT NULL,
    present INTEGER NOT NULL    -- 0 once it has left the folder or archive; its labels stay
);

-- Every version of every label. The current one of a tag is the last that is not withdrawn.
CREATE TABLE IF NOT EXISTS labels (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    scan TEXT NOT NULL,
    tag TEXT NOT NULL,
    author TEXT NOT NULL,
    time REAL NOT NULL,
    model_version TEXT,         -- set if a model made it
    file TEXT,                  -- under labels/; null until a found label is first read
    reference TEXT,             -- what the folder or archive calls it
    pending INTEGER NOT NULL DEFAULT 0,  -- 1 until the folder or archive has it, or its withdrawal
    problem TEXT,               -- why it could not be sent or read
    withdrawn INTEGER NOT NULL DEFAULT 0,  -- 1 by a person; 2 while a found label's source is gone
    found INTEGER NOT NULL DEFAULT 0,      -- 1 if it came from the folder or archive
    fingerprint TEXT,           -- the scan's, when the file was last known to be on its grid
    info TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS labels_of_scan ON labels (scan, tag, withdrawn, time);
CREATE INDEX IF NOT EXISTS labels_pending ON labels (version) WHERE pending;

CREATE TABLE IF NOT EXISTS scores (
    scan TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    model_version TEXT NOT NULL,
    uncertainty REAL,           -- null if the scan could not be scored
    problem TEXT,
    features BLOB,              -- float32, for variety
    info TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS leases (scan TEXT PRIMARY KEY, holder TEXT NOT NULL, expires REAL NOT NULL);

CREATE TABLE IF NOT EXISTS skips (
    scan TEXT PRIMARY KEY, author TEXT NOT NULL, reason TEXT NOT NULL, time REAL NOT NULL
);

-- What was learnt about the series of an archive, or the subfolders of a folder.
CREATE TABLE IF NOT EXISTS catalog (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    facts TEXT NOT NULL,
    UNIQUE (kind, key)
);
