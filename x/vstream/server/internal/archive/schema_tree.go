package archive

// treeSchema adds the log's tree. It starts empty, and ingest fills it while the server runs.
const treeSchema = `
ALTER TABLE state ADD COLUMN log_first BIGINT NOT NULL DEFAULT 0;
ALTER TABLE state ADD COLUMN hashed BIGINT NOT NULL DEFAULT 0;

CREATE TABLE tree (subtree INTEGER PRIMARY KEY, hash BLOB NOT NULL)`
