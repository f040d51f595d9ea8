package archive

import (
	"context"
	"fmt"
	"strings"
)

// migrations bring a database from each version of the schema to the next. One that
// was released never changes: append another. They are written for SQLite, in the
// types BIGINT, BOOLEAN, TEXT and BLOB; text sorts by bytes on both databases. INTEGER is
// a BIGINT that SQLite keeps its rows by.
var migrations = []string{
	historySchema,
	listenerSchema,
	treeSchema + teamSchema,
}

const historySchema = `
CREATE TABLE state (
	chain_id TEXT NOT NULL, height BIGINT NOT NULL, tip BIGINT NOT NULL, boundary BIGINT NOT NULL,
	pruned BIGINT NOT NULL, pruned_height BIGINT NOT NULL, holes BIGINT NOT NULL, searched BIGINT NOT NULL,
	backfills BIGINT NOT NULL, revision BIGINT NOT NULL);
INSERT INTO state VALUES ('', 0, 0, 0, 0, 0, 0, 0, 0, 0);

CREATE TABLE ingester (owner TEXT NOT NULL, expires BIGINT NOT NULL);
INSERT INTO ingester VALUES ('', 0);

CREATE TABLE blocks (
	sequence BIGINT PRIMARY KEY, height BIGINT NOT NULL, unix_nano BIGINT NOT NULL, size BIGINT NOT NULL,
	journal BLOB NOT NULL, leaves BLOB NOT NULL);
CREATE INDEX blocks_by_height ON blocks (height, sequence);

CREATE TABLE cells (
	stream TEXT NOT NULL, first_sequence BIGINT NOT NULL, sequence BIGINT NOT NULL,
	block BIGINT NOT NULL, unix_nano BIGINT NOT NULL, cell BLOB NOT NULL,
	PRIMARY KEY (stream, first_sequence));
CREATE INDEX cells_by_block ON cells (block, stream);
CREATE INDEX loose_cells ON cells (unix_nano) WHERE block = 0;

CREATE TABLE missing (
	first_sequence BIGINT PRIMARY KEY, sequence BIGINT NOT NULL, first_height BIGINT NOT NULL, height BIGINT NOT NULL);

CREATE TABLE gaps (
	stream TEXT NOT NULL, first_sequence BIGINT NOT NULL, sequence BIGINT NOT NULL, height BIGINT NOT NULL, digest BLOB NOT NULL,
	PRIMARY KEY (stream, first_sequence));

CREATE TABLE pruned (stream TEXT PRIMARY KEY, sequence BIGINT NOT NULL);

CREATE TABLE headers (height BIGINT PRIMARY KEY, unix_nano BIGINT NOT NULL, validators BLOB NOT NULL, signed_header BLOB NOT NULL);
CREATE TABLE validator_sets (hash BLOB PRIMARY KEY, validator_set BLOB NOT NULL)`

var postgresTypes = strings.NewReplacer(" INTEGER", " BIGINT", " BLOB", " BYTEA", " TEXT", ` TEXT COLLATE "C"`)

// migrationLock is the advisory lock that servers starting together queue on.
const migrationLock = 0x7673747265616d

func (a *Archive) migrate(ctx context.Context) error {
	// Looking first spares a current database the wait for a long write, such as an import.
	if version, err := Read(ctx, a, (*Tx).schemaVersion); err == nil && version == len(migrations) {
		return nil
	}
	return a.Update(ctx, func(tx *Tx) error {
		if a.Postgres() {
			if _, err := tx.exec("SELECT pg_advisory_xact_lock(?)", migrationLock); err != nil {
				return err
			}
			if err := tx.createNamespace(); err != nil {
				return err
			}
		}
		if _, err := tx.exec("CREATE TABLE IF NOT EXISTS vstream_schema (version BIGINT PRIMARY KEY)"); err != nil {
			return err
		}
		version, err := tx.schemaVersion()
		if err != nil {
			return err
		}
		if version > len(migrations) {
			return fmt.Errorf("its schema has version %d, and this release knows only up to %d; use the newer release that wrote it", version, len(migrations))
		}
		for ; version < len(migrations); version++ {
			statements := migrations[version]
			if a.Postgres() {
				statements = postgresTypes.Replace(statements)
			}
			if _, err := tx.exec(statements); err != nil {
				return fmt.Errorf("migrating to version %d of the schema: %w", version+1, explainClash(err))
			}
			if _, err := tx.exec("INSERT INTO vstream_schema VALUES (?)", version+1); err != nil {
				return err
			}
		}
		return nil
	})
}

func (tx *Tx) schemaVersion() (version int, err error) {
	err = tx.queryRow("SELECT COALESCE(MAX(version), 0) FROM vstream_schema").Scan(&version)
	return version, err
}
