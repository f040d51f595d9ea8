package archive

// treeSchema adds the log's tree, and retention by prefix. The tree starts empty, and ingest fills it while the server runs.
// The time that retention had reached was not kept, so the oldest block that is left bounds
// it, or the next if that may be a restarted chain's first.
const treeSchema = `
ALTER TABLE state ADD COLUMN log_first BIGINT NOT NULL DEFAULT 0;
ALTER TABLE state ADD COLUMN hashed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE state ADD COLUMN pruned_time BIGINT NOT NULL DEFAULT 0;
ALTER TABLE state ADD COLUMN trimmed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE state ADD COLUMN repairs BIGINT NOT NULL DEFAULT 0;
UPDATE state SET pruned_time = (SELECT COALESCE(MAX(unix_nano) - 1, 0)
	FROM (SELECT unix_nano FROM blocks ORDER BY sequence LIMIT (SELECT CASE WHEN boundary > 0 THEN 2 ELSE 1 END FROM state)) AS oldest)
	WHERE pruned > 0;

CREATE TABLE trims (prefix TEXT PRIMARY KEY, sequence BIGINT NOT NULL, height BIGINT NOT NULL);

CREATE TABLE tree (subtree INTEGER PRIMARY KEY, hash BLOB NOT NULL)`
