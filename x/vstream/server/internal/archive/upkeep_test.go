package archive_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

func addListener(t *testing.T, a *archive.Archive, after uint64) {
	t.Helper()
	require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error {
		return tx.AddListener(1, "l", []byte("{}"), archive.Checkpoint{Unread: []archive.Span{{After: after}}, Keep: after})
	}))
}

var upkeep = map[string]func(t *testing.T, location string){
	"retention differs by prefix": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(0)
		for range 10 {
			add(t, a, h.block("a/keep/x", "a/x", "b/y"))
		}
		start := func(only *archive.Selection) uint64 {
			t.Helper()
			first := page(t, a, archive.Query{Only: only})
			if first.Missing == nil {
				return 1
			}
			require.True(t, first.Missing.Pruned)
			require.Len(t, page(t, a, archive.Query{Only: only, After: first.Missing.Last}).Blocks, 10-int(first.Missing.Last))
			return first.Missing.Last + 1
		}
		under := func(prefix string) uint64 { return start(&archive.Selection{Prefixes: []string{prefix}}) }

		require.NoError(t, a.Retain(t.Context(), map[string]time.Time{"": time.Unix(3, 0), "a/": time.Unix(7, 0), "a/keep/": {}}))
		require.Equal(t, []uint64{1, 7, 7, 3, 7}, []uint64{under("a/keep/"), under("a/x"), under("a"), under("b/"), start(nil)})
		require.Len(t, sequences(t, a, archive.CellQuery{Stream: "a/keep/x"}), 10)
		require.Len(t, sequences(t, a, archive.CellQuery{Stream: "a/x"}), 4)
		require.Empty(t, sequences(t, a, archive.CellQuery{Stream: "a/x", Sequence: 1}))
		require.Empty(t, gaps(t, a))
		require.Zero(t, repair(t, a, h))

		// What is gone stays gone under other settings, and a listener holds retention back.
		addListener(t, a, 6)
		require.NoError(t, a.Retain(t.Context(), map[string]time.Time{"": time.Unix(2, 0), "a/x": time.Unix(2, 0), "b/": time.Unix(9, 0)}))
		require.Equal(t, []uint64{2, 7, 6}, []uint64{under("a/keep/"), under("a/x"), under("b/")})
		require.Zero(t, repair(t, a, h))
	},
	"compacting returns the space": func(t *testing.T, location string) {
		a := open(t, location)
		add(t, a, newHistory(2000).blocks...)
		require.NoError(t, a.Prune(t.Context(), time.Unix(1990, 0)))
		before, err := a.Bytes(t.Context())
		require.NoError(t, err)
		require.NoError(t, a.Compact(t.Context()))
		after, err := a.Bytes(t.Context())
		require.NoError(t, err)
		require.Less(t, after, before/3)
		require.Len(t, page(t, a, archive.Query{After: 1989}).Blocks, 11)
	},
	"ingest and acks have connections of their own": func(t *testing.T, location string) {
		a := open(t, location)
		ctx, release := context.WithCancel(t.Context())
		var holding, hogs sync.WaitGroup
		defer hogs.Wait()
		defer release()
		for _, lane := range []archive.Lane{archive.Bulk, archive.Visitors} {
			holding.Add(1)
			held := sync.OnceFunc(holding.Done)
			for range 40 {
				hogs.Go(func() {
					_ = a.View(archive.InLane(ctx, lane), func(*archive.Tx) error { held(); <-ctx.Done(); return nil })
				})
			}
		}
		holding.Wait()
		require.NoError(t, a.Update(archive.InLane(ctx, archive.Ingest), func(tx *archive.Tx) error { return tx.AddBlocks(newHistory(3).blocks...) }))
		addListener(t, a, 0)
		live, err := a.CheckedBlocks(ctx, archive.Query{})
		require.NoError(t, err)
		require.Len(t, live.Blocks, 3)
	},
	"a backup knows every table": func(t *testing.T, location string) {
		query := "SELECT name FROM sqlite_schema WHERE type = 'table'"
		if archive.IsPostgres(location) {
			query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
		}
		require.ElementsMatch(t, append(archive.Tables(), "vstream_schema"), read(t, open(t, location), func(tx *archive.Tx) ([]string, error) { return tx.Column(query) }))
	},
}

func testBackup(t *testing.T, newDB func(testing.TB) string) {
	a, h := open(t, newDB(t)), newHistory(500)
	h.block() // which has no leaves
	add(t, a, h.blocks[2:]...)
	addListener(t, a, 7)
	path := filepath.Join(t.TempDir(), "back up?#%.db")
	damage, err := a.Backup(t.Context(), path)
	require.NoError(t, err)
	require.Empty(t, damage)
	beside, _ := os.ReadDir(filepath.Dir(path))
	require.Len(t, beside, 1)

	for _, location := range []string{newDB(t), dbtest.SQLite(t)} {
		restored := open(t, location)
		require.NoError(t, restored.Restore(t.Context(), path))
		require.Equal(t, read(t, a, (*archive.Tx).Rows), read(t, restored, (*archive.Tx).Rows))
		require.ErrorContains(t, restored.Restore(t.Context(), path), "is in use")
	}

	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	changed := bytes.Replace(whole, []byte(`"after":7`), []byte(`"after":9`), 1)
	for _, content := range [][]byte{changed, whole[:len(whole)/2], {}, []byte("vstream archive 2\n")} {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		require.ErrorContains(t, archive.CheckBackup(t.Context(), path), "it is damaged, or is not")
	}

	exec(t, a, "DELETE FROM cells WHERE block = 9 AND stream = 'b/y'")
	damage, err = a.Backup(t.Context(), path+"2")
	require.NoError(t, err)
	require.NotEmpty(t, damage)
}

func TestAConnectionStringIsNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, location := range []string{
		"host=db password=hunter2", " password = 'hunter2' dbname=x", "/home/host=db password=hunter2", "Server=db;Pwd=hunter2", "postgres:/u:hunter2@db/x",
		"POSTGRES://u:hunter2@db/x", " postgres://u:hunter2@db/x", "u:hunter2@db:5432/x", "jdbc:postgresql://db/x?password=hunter2", "postgres://u:hunter2/x@db/x", "",
	} {
		_, err := archive.Open(t.Context(), location, slog.Default())
		require.ErrorContains(t, err, "postgres://USER@HOST", location)
		require.NotContains(t, err.Error(), "hunter2")
	}
	made, _ := os.ReadDir(".")
	require.Empty(t, made)
	open(t, "user=me/postgres/a b@c.db")
}

func TestSharingPostgreSQL(t *testing.T) {
	postgres := dbtest.StartPostgres(t)
	use := func(t *testing.T, location string) {
		a, other := open(t, location), open(t, location)
		_, changed := other.Watch()
		add(t, a, newHistory(3).blocks...)
		<-changed
		require.Len(t, page(t, other, archive.Query{}).Blocks, 3)
	}
	t.Run("with other tables", func(t *testing.T) {
		location := postgres.NewDatabase(t)
		conn, err := pgx.Connect(t.Context(), location)
		require.NoError(t, err)
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), "CREATE TABLE blocks (theirs TEXT)")
		require.NoError(t, err)
		_, err = archive.Open(t.Context(), location, slog.Default())
		require.ErrorContains(t, err, "search_path=vstream")
		use(t, location+"&search_path=vstream")
		use(t, location+"&search_path=%22Our%20streams%22")
	})
	t.Run("behind PgBouncer", func(t *testing.T) {
		use(t, postgres.Pooled(t, postgres.NewDatabase(t), "pool_mode = session")+"&search_path=vstream")
		for _, settings := range []string{"pool_mode = transaction", "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2"} {
			_, err := archive.Open(t.Context(), postgres.Pooled(t, postgres.NewDatabase(t), settings), slog.Default())
			require.ErrorContains(t, err, "set pool_mode = session", strings.Fields(settings))
		}
	})
}
