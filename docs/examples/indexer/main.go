// Command indexer copies a stream into a SQL table exactly once, however often it is
// killed. Each entry and its cursor are committed in one transaction, so either both
// are there or neither is.
//
//	go run ./docs/examples/indexer -home ~/.vstreamd -db index.db ticker/blocks
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

const schema = `
CREATE TABLE IF NOT EXISTS entries (stream TEXT NOT NULL, sequence INTEGER NOT NULL, value BLOB);
CREATE TABLE IF NOT EXISTS cursors (stream TEXT PRIMARY KEY, cursor TEXT NOT NULL);`

func main() {
	home := flag.String("home", ".", "the home `folder` with the reader's settings and trust root")
	path := flag.String("db", "index.db", "the SQLite `file` to fill")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: indexer -home FOLDER [-db FILE] STREAM")
	}
	if err := run(context.Background(), *home, *path, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, home, path, id string) error {
	config, err := cli.HomeConfig(home)
	if err != nil {
		return err
	}
	reader, err := client.Dial(ctx, config)
	if err != nil {
		return fmt.Errorf("read with config/reader.toml and config/trust.toml of %s: %w", home, err)
	}
	defer reader.Close()
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(WAL)&_pragma=busy_timeout(60000)")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}

	cursor, err := loadCursor(ctx, db, id)
	if err != nil {
		return err
	}
	for entry, err := range reader.Since(ctx, cursor) {
		if err == nil {
			err = store(ctx, db, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func loadCursor(ctx context.Context, db *sql.DB, id string) (cursor client.Cursor, err error) {
	var text []byte
	err = db.QueryRowContext(ctx, `SELECT cursor FROM cursors WHERE stream = ?`, id).Scan(&text)
	if errors.Is(err, sql.ErrNoRows) {
		return client.Cursor{Stream: id}, nil
	} else if err != nil {
		return cursor, err
	}
	err = json.Unmarshal(text, &cursor)
	return cursor, err
}

func store(ctx context.Context, db *sql.DB, entry client.Entry) error {
	cursor, err := json.Marshal(entry.Cursor())
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after Commit
	if _, err := tx.ExecContext(ctx, `INSERT INTO entries VALUES (?, ?, ?)`, entry.Stream, entry.Sequence, entry.Value); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT OR REPLACE INTO cursors VALUES (?, ?)`, entry.Stream, string(cursor)); err != nil {
		return err
	}
	return tx.Commit()
}
