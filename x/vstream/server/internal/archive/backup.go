package archive

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A backup is an SQLite archive with one more table, which holds a checksum of all the
// others. It is made and restored row by row, so it can move between the two databases.

const (
	copyRows  = 1024
	copyBytes = 4 << 20
)

var tableChange = regexp.MustCompile(`\b(CREATE TABLE|DROP TABLE) (\w+)`)

// tables returns the archive's tables, as the migrations leave them.
func tables() (names []string) {
	for _, match := range tableChange.FindAllStringSubmatch(strings.Join(migrations, ";"), -1) {
		switch match[1] {
		case "CREATE TABLE":
			names = append(names, match[2])
		case "DROP TABLE":
			names = slices.DeleteFunc(names, func(name string) bool { return name == match[2] })
		}
	}
	return names
}

// Backup copies everything, as of one moment, into an empty file. It then reads the copy,
// and returns any damage that it shares with the archive.
func (a *Archive) Backup(ctx context.Context, path string) (damage []*Damage, err error) {
	backup, err := Open(ctx, path, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, backup.Close(), standAlone(ctx, backup.name)) }()
	err = a.View(ctx, func(from *Tx) error {
		return backup.Update(ctx, func(to *Tx) error {
			if err := cmp.Or(from.AllowPauses(), copyTables(from, to)); err != nil {
				return err
			}
			sum, err := to.checksum()
			if err == nil {
				_, err = to.exec("CREATE TABLE vstream_backup AS SELECT ? AS checksum", sum)
			}
			return err
		})
	})
	if err == nil {
		err = backup.refresh(ctx)
	}
	if err == nil {
		err = backup.Scrub(ctx, func(d *Damage) error { damage = append(damage, d); return nil })
	}
	return damage, err
}

// standAlone makes a closed SQLite file one that can be read without others beside it.
func standAlone(ctx context.Context, path string) error {
	db, err := openSQLite(path, 1, "_pragma=fullfsync(1)")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "PRAGMA journal_mode = DELETE")
	return errors.Join(err, db.Close())
}

// Restore fills an archive that has never been used from a backup, in one transaction.
func (a *Archive) Restore(ctx context.Context, path string) error {
	return readBackup(ctx, path, func(from *Tx) error {
		return a.Update(ctx, func(to *Tx) error {
			if err := cmp.Or(to.AllowPauses(), to.Lock(), to.checkUnused()); err != nil {
				return err
			}
			return copyTables(from, to)
		})
	})
}

// CheckBackup fails unless a file is a whole backup that this release can restore.
func CheckBackup(ctx context.Context, path string) error {
	return readBackup(ctx, path, func(*Tx) error { return nil })
}

func readBackup(ctx context.Context, path string, read func(*Tx) error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	db, err := openSQLite(path, 1, "mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	checked := false
	err = new(Archive).transact(ctx, db, nil, func(tx *Tx) error {
		var stated []byte
		if err := tx.queryRow("SELECT checksum FROM vstream_backup").Scan(&stated); err != nil {
			return err
		}
		version, err := tx.schemaVersion()
		if checked = err == nil && version != len(migrations); checked {
			return fmt.Errorf("its schema has version %d, and this release's has %d; restore it with the release that made it", version, len(migrations))
		}
		sum, err := tx.checksum()
		if err != nil || !bytes.Equal(sum, stated) {
			return cmp.Or(err, errors.New("its checksum is wrong"))
		}
		checked = true
		return read(tx)
	})
	if err != nil && !checked && ctx.Err() == nil {
		return fmt.Errorf(`it is damaged, or is not from "archive backup" (an export goes to "archive import"): %w`, err)
	}
	return err
}

func (tx *Tx) checkUnused() error {
	all := strings.Join(migrations, ";")
	for _, table := range tables() {
		var used bool
		if err := tx.queryRow("SELECT EXISTS (SELECT 1 FROM " + table + ")").Scan(&used); err != nil {
			return err
		}
		if startsFilled := strings.Contains(all, "INSERT INTO "+table+" VALUES"); used && !startsFilled || tx.state.Revision > 0 {
			return fmt.Errorf("the archive %s is in use; stop its servers and move it away, or give another --db", tx.archive)
		}
	}
	return nil
}

// copyTables replaces all rows of one archive with those of another.
func copyTables(from, to *Tx) error {
	for _, table := range tables() {
		if err := copyTable(from, to, table); err != nil {
			return fmt.Errorf("copying the table %s: %w", table, err)
		}
	}
	return nil
}

func copyTable(from, to *Tx, table string) error {
	if _, err := to.exec("DELETE FROM " + table); err != nil {
		return err
	}
	rows, err := from.sql.QueryContext(from.ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var values []any
	var size int
	err = eachRow(rows, func(row []any) error {
		for i, value := range row {
			switch v := value.(type) {
			case int64:
				if columns[i].DatabaseTypeName() == "BOOLEAN" { // which SQLite keeps as a number
					value = v != 0
				}
			case []byte:
				size += len(v)
			}
			values = append(values, value)
		}
		if size < copyBytes && len(values) < copyRows*len(row) {
			return nil
		}
		defer func() { values, size = values[:0], 0 }()
		return to.insert(table, len(row), values)
	})
	if err != nil {
		return err
	}
	return to.insert(table, len(columns), values)
}

// checksum covers every row of an SQLite archive.
func (tx *Tx) checksum() ([]byte, error) {
	sum := sha256.New()
	for _, table := range tables() {
		fmt.Fprintln(sum, table)
		rows, err := tx.sql.QueryContext(tx.ctx, "SELECT * FROM "+table+" NOT INDEXED")
		if err == nil {
			err = eachRow(rows, func(row []any) error {
				for _, value := range row {
					if blob, ok := value.([]byte); ok {
						fmt.Fprintf(sum, "%d:%s,", len(blob), blob)
					} else {
						fmt.Fprintf(sum, "%#v,", value)
					}
				}
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return sum.Sum(nil), nil
}
