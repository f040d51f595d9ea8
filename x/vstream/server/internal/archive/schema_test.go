package archive

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
)

func TestAnOlderSchemaIsMigrated(t *testing.T) {
	all := migrations
	defer func() { migrations = all }()
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		for version := 1; version < len(all); version++ {
			location, old := newDB(t), &Archive{stop: func() {}}
			require.NoError(t, old.connect(location))
			migrations = all[:version]
			require.NoError(t, old.migrate(t.Context()))
			_, err := old.writers.ExecContext(t.Context(), `UPDATE state SET height = 9, tip = 6, pruned = 4;
				INSERT INTO blocks VALUES (5, 8, 500, 0, '', ''), (6, 9, 600, 0, '', '')`)
			require.NoError(t, errors.Join(err, old.Close()))

			migrations = all
			a, err := Open(t.Context(), location, slog.New(slog.DiscardHandler))
			require.NoError(t, err)
			state, err := Read(t.Context(), a, (*Tx).State)
			require.NoError(t, errors.Join(err, a.Close()))
			require.Equal(t, State{Height: 9, Position: 6, Pruned: 4, PrunedTime: 499}, state)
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
	require.NoError(t, a.Update(t.Context(), func(tx *Tx) error { return tx.queryRow("PRAGMA fullfsync").Scan(&level) }))
	require.Equal(t, 1, level, "on macOS, only F_FULLFSYNC reaches the disk")
}
