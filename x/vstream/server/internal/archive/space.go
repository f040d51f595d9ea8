package archive

import (
	"context"
	"os"
	"strings"
)

// Bytes returns the archive's size on disk.
func (a *Archive) Bytes(ctx context.Context) (bytes int64, _ error) {
	if a.Postgres() {
		err := a.View(ctx, func(tx *Tx) error {
			return tx.queryRow("SELECT CAST(SUM(pg_total_relation_size(CAST(name AS regclass))) AS BIGINT) FROM unnest(string_to_array(?, ',')) AS name",
				strings.Join(tables(), ",")).Scan(&bytes)
		})
		return bytes, err
	}
	file, err := os.Stat(a.name)
	if err != nil {
		return 0, err
	}
	if log, err := os.Stat(a.name + "-wal"); err == nil {
		bytes = log.Size()
	}
	return bytes + file.Size(), nil
}

// Compact gives the space of what was removed back to the file system. Writers wait
// meanwhile, and on PostgreSQL readers do too.
func (a *Archive) Compact(ctx context.Context) error {
	statement := "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"
	if a.Postgres() {
		statement = "VACUUM (FULL, ANALYZE) " + strings.Join(tables(), ", ")
	}
	_, err := a.lanes[Bulk].writers.ExecContext(ctx, statement)
	return asDamage(err)
}
