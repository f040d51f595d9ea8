package archive

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// refetchable are the tables whose lost rows either show when they are read, or do not matter.
var refetchable = []string{"blocks", "cells", "tree", "headers", "validator_sets"}

// Salvage builds anew each SQLite table whose pages or indexes are malformed, from the rows
// that can still be read, and returns their names. Other writers wait meanwhile. The old
// pages stay in the file until [Archive.Compact]. PostgreSQL has its own tools for this.
func (a *Archive) Salvage(ctx context.Context) (rebuilt []string, _ error) {
	if a.Postgres() {
		return nil, nil
	}
	for _, table := range tables() {
		var verdict string
		err := a.lanes[Bulk].readers.QueryRowContext(ctx, "PRAGMA integrity_check('"+table+"')").Scan(&verdict)
		if err != nil && !corruptFile(err) {
			return rebuilt, err
		} else if verdict == "ok" {
			continue
		}
		if err := a.Update(ctx, func(tx *Tx) error { return tx.rebuild(table) }); err != nil {
			return rebuilt, fmt.Errorf("cannot rebuild the table %s: %w", table, err)
		}
		rebuilt = append(rebuilt, table)
	}
	return rebuilt, nil
}

// rebuild never touches the old table: dropping it would walk its pages, and a transaction
// that meets a malformed one can write no more. So it strikes the table from the schema,
// and reads it through another connection, which still sees it.
func (tx *Tx) rebuild(table string) error {
	definitions, err := collect(tx, oneColumn[string], "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND sql IS NOT NULL ORDER BY type DESC", table)
	if err != nil {
		return err
	}
	forget := "PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE tbl_name = '" + table + "'; PRAGMA writable_schema = RESET;"
	if _, err := tx.exec(forget + strings.Join(definitions, ";")); err != nil {
		return err
	}
	// Past a malformed page it asks for ever later rows, until one can be reached.
	for from, stride := int64(-1<<62), int64(1); from < 1<<62; stride += stride/64 + 1 {
		rows, err := tx.archive.lanes[Bulk].readers.QueryContext(tx.ctx, "SELECT rowid, * FROM "+table+" NOT INDEXED WHERE rowid >= ? ORDER BY rowid", from)
		if err == nil {
			err = eachRow(rows, func(row []any) error {
				from, stride = row[0].(int64)+1, 0
				stmt, err := tx.statement("INSERT OR IGNORE INTO " + table + " VALUES (?" + strings.Repeat(",?", len(row)-2) + ")")
				if err == nil {
					_, err = stmt.ExecContext(tx.ctx, row[1:]...)
				}
				return err
			})
		}
		if !corruptFile(err) {
			return err
		} else if !slices.Contains(refetchable, table) {
			return fmt.Errorf("some of its rows are lost, and no source has them; restore a backup: %w", err)
		}
		from = max(from, 0) + stride
	}
	return nil
}

// eachRow visits rows of any shape, and closes them.
func eachRow(rows *sql.Rows, visit func(row []any) error) error {
	defer rows.Close()
	columns, err := rows.Columns()
	row, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range row {
		targets[i] = &row[i]
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(targets...); err != nil {
			break
		}
		for i, value := range row {
			if blob, ok := value.([]byte); ok && blob == nil { // an empty one, which would be written as NULL
				row[i] = []byte{}
			}
		}
		err = visit(row)
	}
	if err != nil {
		return err
	}
	return rows.Err()
}
