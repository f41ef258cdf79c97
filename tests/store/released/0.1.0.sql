BEGIN TRANSACTION;
CREATE TABLE catalog (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    facts TEXT NOT NULL,
    UNIQUE (kind, key)
);
CREATE TABLE labels (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    scan TEXT NOT NULL,
    tag TEXT NOT NULL,
    author TEXT NOT NULL,
    time REAL NOT NULL,
    model_version TEXT,
    file TEXT,
    reference TEXT,
    pending INTEGER NOT NULL DEFAULT 0,
    problem TEXT,
    withdrawn INTEGER NOT NULL DEFAULT 0,
    found INTEGER NOT NULL DEFAULT 0,
    fingerprint TEXT,
    info TEXT NOT NULL
);
INSERT INTO "labels" VALUES(1,'a','final','reader1',1.79890940678203749662e+09,NULL,'ce69dcb7c43f41838d5e51ef916652ec.nii.gz','final/a.nii.gz@138-1798909406782037496',0,NULL,0,0,'99-1798909406533181972','{"label_info": [{"name": "kidney_right", "idx": 1}, {"name": "kidney_left", "idx": 2}, {"name": "tumor", "idx": 3}, {"name": "cyst", "idx": 4}]}');
INSERT INTO "labels" VALUES(2,'a','final','reader2',1.79890940685928130146e+09,NULL,'a08e6c6b19a94126a2d7610be830ed55.nii.gz','final/a.nii.gz@146-1798909406859281301',0,NULL,0,0,'99-1798909406533181972','{"label_info":[{"name":"kidney_right","idx":1},{"name":"kidney_left","idx":2},{"name":"tumor","idx":3},{"name":"cyst","idx":4}],"segmentationMeta":{"status":"approved","level":"","approvedBy":"reviewer","comment":"fine","editTime":""}}');
INSERT INTO "labels" VALUES(3,'b','final','reader1',1.79890940693112468722e+09,NULL,'d730b7724c53498ba2cea40f8a66ef42.nii.gz','final/b.nii.gz@137-1798909406931124687',0,NULL,1,0,'99-1798909406534103050','{"label_info": [{"name": "kidney_right", "idx": 1}, {"name": "kidney_left", "idx": 2}, {"name": "tumor", "idx": 3}, {"name": "cyst", "idx": 4}]}');
INSERT INTO "labels" VALUES(4,'c','original','ct_kidney_tumor',1.7989094095473022461e+09,'16e277dadd29','7fd0a4b5315d411c99a71cf9ddf18467.nii.gz','original/c.nii.gz@91-1798909409547302246',0,NULL,0,0,'99-1798909406534991416','{"model": "ct_kidney_tumor", "of": "99-1798909406534991416", "params": {"format_version": 1, "kidneys": {"right": null, "left": null}, "total_kidney_volume_ml": null, "lesions": [], "margin_mm": 5.0, "flags": [{"code": "no_kidney", "side": null, "text": "No kidney was found."}], "uncertainty": 1.0, "doubtful_slices": [], "model": "ct_kidney_tumor", "model_version": "16e277dadd29", "label_names": {"kidney_right": 1, "kidney_left": 2, "tumor": 3, "cyst": 4}}, "label_info": [{"name": "kidney_right", "idx": 1}, {"name": "kidney_left", "idx": 2}, {"name": "tumor", "idx": 3}, {"name": "cyst", "idx": 4}]}');
CREATE TABLE leases (scan TEXT PRIMARY KEY, holder TEXT NOT NULL, expires REAL NOT NULL);
INSERT INTO "leases" VALUES('d','reader2',4.95250940970873451251e+09);
CREATE TABLE scans (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    modality TEXT,
    fingerprint TEXT NOT NULL,
    info TEXT NOT NULL,
    added REAL NOT NULL,
    present INTEGER NOT NULL
);
INSERT INTO "scans" VALUES('a','a.nii.gz',NULL,'99-1798909406533181972','{}',1.79890940664042806628e+09,1);
INSERT INTO "scans" VALUES('b','b.nii.gz',NULL,'99-1798909406534103050','{}',1.79890940664317321778e+09,1);
INSERT INTO "scans" VALUES('c','c.nii.gz',NULL,'99-1798909406534991416','{}',1.79890940664321517944e+09,1);
INSERT INTO "scans" VALUES('d','d.nii.gz',NULL,'99-1798909406535846960','{}',1.79890940664323401455e+09,1);
INSERT INTO "scans" VALUES('e','e.nii.gz',NULL,'99-1798909406555888136','{}',1.7989094066432507038e+09,1);
CREATE TABLE scores (
    scan TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    model_version TEXT NOT NULL,
    uncertainty REAL,
    problem TEXT,
    features BLOB,
    info TEXT NOT NULL
);
INSERT INTO "scores" VALUES('c','99-1798909406534991416','16e277dadd29',1.0,NULL,X'0000000000000000000000000000000000000000000000000000000000000000','{"doubtful_slices": [], "summary": {"right": null, "left": null, "tumors": 0, "tumor_ml": 0}}');
CREATE TABLE skips (
    scan TEXT PRIMARY KEY, author TEXT NOT NULL, reason TEXT NOT NULL, time REAL NOT NULL
);
INSERT INTO "skips" VALUES('e','reader1','motion',1.79890940971006155018e+09);
CREATE INDEX labels_of_scan ON labels (scan, tag, withdrawn, time);
CREATE INDEX labels_pending ON labels (version) WHERE pending;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('labels',4);
COMMIT;
PRAGMA user_version = 1;
