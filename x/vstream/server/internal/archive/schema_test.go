package archive

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
)

func TestAnOlderSchemaIsMigrated(t *testing.T) {
	all := migrations
	defer func() { migrations = all }()
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		location := newDB(t)
		for version := 1; version <= len(all); version++ {
			migrations = all[:version]
			a, err := Open(t.Context(), location, slog.New(slog.DiscardHandler))
			require.NoError(t, err)
			require.EqualValues(t, version-1, a.State().Height, "what the release before wrote")
			require.NoError(t, a.Update(t.Context(), func(tx *Tx) error {
				reached, err := tx.schemaVersion()
				require.NoError(t, err)
				require.Equal(t, version, reached)
				return tx.Complete("test", 0, int64(version))
			}))
			require.NoError(t, a.Close())
		}
	})
}

func TestSQLiteSyncsEveryCommit(t *testing.T) {
	a, err := Open(t.Context(), dbtest.SQLite(t), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer a.Close()
	var level int
	require.NoError(t, a.Update(t.Context(), func(tx *Tx) error { return tx.queryRow("PRAGMA synchronous").Scan(&level) }))
	require.Equal(t, 2, level, "FULL")
}
