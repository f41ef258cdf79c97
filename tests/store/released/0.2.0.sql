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
INSERT INTO "labels" VALUES(1,'a','final','reader1',1.79890941976083111762e+09,NULL,'59e227c47855498fb79d6a1b8a7fc78c.nii.gz','final/a.nii.gz@167-1798909419760831117',0,NULL,0,0,'99-1798909419671520447','{"label_info": [{"name": "kidney_right", "idx": 1}, {"name": "kidney_left", "idx": 2}, {"name": "tumor", "idx": 3}, {"name": "cyst", "idx": 4}]}');
INSERT INTO "labels" VALUES(2,'a','final','reader2',1.79890941979521322251e+09,NULL,'d8aaee539c0848b8b32ea6a3e893b2d4.nii.gz','final/a.nii.gz@175-1798909419795213222',0,NULL,0,0,'99-1798909419671520447','{"label_info":[{"name":"kidney_right","idx":1},{"name":"kidney_left","idx":2},{"name":"tumor","idx":3},{"name":"cyst","idx":4}],"segmentationMeta":{"status":"approved","level":"","approvedBy":"reviewer","comment":"fine","editTime":""}}');
INSERT INTO "labels" VALUES(3,'b','final','reader1',1.79890941982697033889e+09,NULL,'9e8d6b3724d8495fa7c49f0637c78c75.nii.gz','final/b.nii.gz@164-1798909419826970338',0,NULL,1,0,'99-1798909419672993437','{"label_info": [{"name": "kidney_right", "idx": 1}, {"name": "kidney_left", "idx": 2}, {"name": "tumor", "idx": 3}, {"name": "cyst", "idx": 4}]}');
INSERT INTO "labels" VALUES(4,'c','original','ct_kidney_tumor',1.79890942282479023928e+09,'16e277dadd29','8375a4ca3ac445b2bfae5c4e0e2af76a.nii.gz','original/c.nii.gz@112-1798909422824790239',0,NULL,0,0,'99-1798909419678038431','{"model": "ct_kidney_tumor", "of": "99-1798909419678038431", "params": {"format_version": 1, "kidneys": {"right": null, "left": null}, "total_kidney_volume_ml": null, "lesions": [], "margin_mm": 5.0, "flags": [{"code": "no_kidney", "side": null, "text": "No kidney was found."}], "age_years": null, "height_m": null, "height_adjusted_tkv_ml_per_m": null, "mayo_class": null, "mayo_growth_percent_per_year": null, "mayo_reason": "no kidney was found; the age is not known; the height is not known", "uncertainty": 1.0, "doubtful_slices": [], "model": "ct_kidney_tumor", "model_version": "16e277dadd29", "label_names": {"kidney_right": 1, "kidney_left": 2, "tumor": 3, "cyst": 4}}, "label_info": [{"name": "kidney_right", "idx": 1}, {"name": "kidney_left", "idx": 2}, {"name": "tumor", "idx": 3}, {"name": "cyst", "idx": 4}]}');
CREATE TABLE leases (scan TEXT PRIMARY KEY, holder TEXT NOT NULL, expires REAL NOT NULL);
INSERT INTO "leases" VALUES('d','reader2',4952509423.21654);
CREATE TABLE scans (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    modality TEXT,
    fingerprint TEXT NOT NULL,
    info TEXT NOT NULL,
    added REAL NOT NULL,
    present INTEGER NOT NULL
);
INSERT INTO "scans" VALUES('a','a.nii.gz','CT','99-1798909419671520447','{}',1.79890941972602033619e+09,1);
INSERT INTO "scans" VALUES('b','b.nii.gz','CT','99-1798909419672993437','{}',1.79890941972610092164e+09,1);
INSERT INTO "scans" VALUES('c','c.nii.gz','CT','99-1798909419678038431','{}',1.7989094197261223793e+09,1);
INSERT INTO "scans" VALUES('d','d.nii.gz',NULL,'99-1798909419679212182','{}',1.79890941972614192964e+09,1);
INSERT INTO "scans" VALUES('e','e.nii.gz',NULL,'99-1798909419680218991','{}',1.79890941972615909572e+09,1);
CREATE TABLE scores (
    scan TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    model_version TEXT NOT NULL,
    uncertainty REAL,
    problem TEXT,
    features BLOB,
    info TEXT NOT NULL
);
INSERT INTO "scores" VALUES('c','99-1798909419678038431','16e277dadd29',1.0,NULL,X'0000000000000000000000000000000000000000000000000000000000000000','{"doubtful_slices": [], "summary": {"right": null, "left": null, "tumors": 0, "tumor_ml": 0}}');
CREATE TABLE skips (
    scan TEXT PRIMARY KEY, author TEXT NOT NULL, reason TEXT NOT NULL, time REAL NOT NULL
);
INSERT INTO "skips" VALUES('e','reader1','motion',1.79890942323542881008e+09);
CREATE INDEX labels_of_scan ON labels (scan, tag, withdrawn, time);
CREATE INDEX labels_pending ON labels (version) WHERE pending;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('labels',4);
COMMIT;
PRAGMA user_version = 1;
