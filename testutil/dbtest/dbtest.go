// Package dbtest gives tests empty databases for an archive: SQLite files, and
// databases in a throw-away PostgreSQL that it starts from the installed programs.
package dbtest

import (
	"path/filepath"
	"testing"
)

// SQLite returns the path of an archive that does not exist yet.
func SQLite(tb testing.TB) string { return filepath.Join(tb.TempDir(), "archive.db") }

// Each runs test as a subtest on each database. newDB returns the location of one more empty archive.
func Each(t *testing.T, test func(t *testing.T, newDB func(testing.TB) string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite) })
	t.Run("postgres", func(t *testing.T) { test(t, StartPostgres(t).NewDatabase) })
}
