package server_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cosmos/gogoproto/jsonpb"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/maintain"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const price = "oracle/price"

func requireVerifies(t *testing.T, s *servertest.Server) maintain.Report {
	t.Helper()
	report, err := maintain.Verify(t.Context(), openArchive(t, s.Config.DB), s.Config.Reader)
	require.NoError(t, err)
	return report
}

func execute(t *testing.T, location, statements string) {
	t.Helper()
	driver := "sqlite"
	if archive.IsPostgres(location) {
		driver = "pgx"
	}
	db, err := sql.Open(driver, location)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), statements)
	require.NoError(t, errors.Join(err, db.Close()))
}

func copyArchive(t *testing.T, from, to string) {
	t.Helper()
	var export bytes.Buffer
	_, err := maintain.Export(t.Context(), openArchive(t, from), &export)
	require.NoError(t, err)
	_, err = maintain.Import(t.Context(), openArchive(t, to), &export)
	require.NoError(t, err)
}

// prunedServer has kept only entries 44 to 50, and the chain's node has none of the state before.
func prunedServer(t *testing.T, db string) (*simchain.Chain, *servertest.Server) {
	now := time.Now().Add(-time.Hour)
	chain := simchain.New(t, simchain.Options{Clock: func() time.Time { return now }})
	node := chain.Node()
	publishRange(chain, price, 1, 43)
	now = now.Add(time.Hour)
	_, height := publishRange(chain, price, 44, 50)
	s := servertest.Start(t, servertest.OnSim(chain, node), servertest.DB(db))
	s.WaitHeight(height)
	node.PruneState(height)
	require.NoError(t, openArchive(t, db).Prune(t.Context(), now.Add(-time.Minute)))
	return chain, s
}

func testPathsAfterRetention(t *testing.T, db string) {
	chain, s := prunedServer(t, db)
	newProver(t, chain, s).requirePaths(price, 44, 50)
	// Of 97 hashes there stay the 4 peaks of the first 43 leaves, 7 leaves, and the 8 hashes above those.
	require.Equal(t, 19, requireVerifies(t, s).Hashes)

	publishRange(chain, price, 51, 70)
	p := newProver(t, chain, s)
	p.requirePaths(price, 44, 70)
	require.NoError(t, openArchive(t, db).Prune(t.Context(), time.Now().Add(time.Hour)))
	p.requirePaths(price, 70, 70)
	requireVerifies(t, s)

	// Another server finds its edge in this one's paths.
	publishRange(chain, price, 71, 80)
	s.WaitHeight(chain.Height() - 1)
	node := chain.Node()
	node.PruneState(chain.Height() - 1)
	second := servertest.Start(t, servertest.OnSim(chain, node), func(c *server.Config) { c.Reader.Servers = []string{s.URL()} })
	newProver(t, chain, second).requirePaths(price, 70, 80)
}

func testExportedEdges(t *testing.T, db string) {
	chain, s := prunedServer(t, db)
	copied := dbtest.SQLite(t)
	copyArchive(t, db, copied)
	newProver(t, chain, servertest.Start(t, s.Config.Reader, servertest.DB(copied))).requirePaths(price, 44, 50)
}

func testFalseEdge(t *testing.T, db string) {
	chain, s := prunedServer(t, dbtest.SQLite(t))
	require.NoError(t, s.Close())
	execute(t, s.Config.DB, "DELETE FROM tree WHERE subtree = 32") // the first 32 leaves
	forged := openArchive(t, s.Config.DB)
	require.NoError(t, forged.Update(t.Context(), func(tx *archive.Tx) error {
		return tx.AddEdges(forged.State().LogFirst, archive.Hashes{32: make([]byte, 32)})
	}))
	copyArchive(t, s.Config.DB, db)
	publishRange(chain, price, 51, 70) // so that no peak of the chain's is in the archive
	_, err := maintain.Verify(t.Context(), openArchive(t, db), s.Config.Reader)
	require.ErrorIs(t, err, client.ErrVerification)
	require.ErrorContains(t, err, "the proved head has")

	mended := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db))
	p := newProver(t, chain, mended)
	mended.WaitFor(isWhole)
	p.requirePaths(price, 1, 70)
	requireVerifies(t, mended)
}

func testPathsAfterALateStart(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	node := chain.Node()
	_, height := publishRange(chain, price, 1, 45)
	node.PruneState(height - 22)
	s := servertest.Start(t, servertest.OnSim(chain, node), servertest.DB(db))
	newProver(t, chain, s).requirePaths(price, 23, 45)
	publishRange(chain, price, 46, 50)
	p := newProver(t, chain, s)
	p.requirePaths(price, 23, 50)
	requireVerifies(t, s)

	node.Unprune()
	s.Restart() // backfill looks at once
	s.WaitFor(isWhole)
	p.requirePaths(price, 1, 50)
}

func testPathsAroundAHole(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	node := chain.Node()
	_, before := publishRange(chain, price, 1, 10)
	s := servertest.Start(t, servertest.OnSim(chain, node), servertest.DB(db))
	early := newProver(t, chain, s)
	require.NoError(t, s.Close())
	_, last := publishRange(chain, price, 11, 18)
	publishRange(chain, price, 19, 30)
	node.PruneStateRange(before+1, last)
	s.Restart()
	p := newProver(t, chain, s)
	p.requirePaths(price, 19, 30)
	early.requirePaths(price, 1, 10)

	var page serverv1.HistoryResponse
	p.get(&page, "history?stream=%s&forward=true&log_size=%d", price, p.log.Size)
	require.Len(t, page.Cells, 10)
	require.Nil(t, page.Path)

	node.Unprune()
	s.Restart()
	s.WaitFor(isWhole)
	p.requirePaths(price, 1, 30)
	require.Equal(t, 56, requireVerifies(t, s).Hashes)
}

func testUpgradeUnderAServer(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{Format1: true})
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db))
	publishRange(chain, price, 1, 20)
	chain.Commit(simchain.Block{Begin: updates(t, chain, []string{"price"}, 21), Late: updates(t, chain, []string{"price"}, 22)})
	chain.Advance(1)
	p := newProver(t, chain, s)
	require.Nil(t, p.log)
	var res serverv1.PathResponse
	p.get(&res, "path?stream=%s&sequence=1&log_size=1", price)
	require.Nil(t, res.Path)
	var export bytes.Buffer
	_, err := maintain.Export(t.Context(), openArchive(t, db), &export)
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(export.String(), "vstream archive 1\n"), "the first release can read it")

	// The log begins with the last flush before it, and the server need not see another block.
	chain.StartLog()
	chain.Advance(1)
	newProver(t, chain, s).requirePaths(price, 22, 22)
	publishRange(chain, price, 23, 27)
	newProver(t, chain, s).requirePaths(price, 22, 27)
	require.Equal(t, 10, requireVerifies(t, s).Hashes)
}

func testRestartedLog(format1, dropLog bool) func(*testing.T, string) {
	return func(t *testing.T, db string) {
		old := simchain.New(t, simchain.Options{Format1: format1})
		_, height := publishRange(old, price, 1, 11)
		s := servertest.Start(t, servertest.OnSim(old, old.Node()), servertest.DB(db))
		s.WaitHeight(height)
		require.NoError(t, s.Close())
		genesis, first := old.Export(), 1
		if format1 || dropLog {
			genesis.Log, first = nil, 11
		}
		state, err := new(jsonpb.Marshaler).MarshalToString(genesis)
		require.NoError(t, err)
		next := simchain.New(t, simchain.Options{ChainID: "next", Genesis: genesis})
		publishRange(next, price, 12, 16)

		// One server has followed the old chain, and the other has only the genesis file.
		for location, first := range map[string]int{db: first, dbtest.SQLite(t): 11} {
			_, err = maintain.Import(t.Context(), openArchive(t, location), strings.NewReader(fmt.Sprintf(`{"chain_id": "next", "app_state": {"vstream": %s}}`, state)))
			require.NoError(t, err)
			s = servertest.Start(t, servertest.OnSim(next, next.Node()), servertest.DB(location))
			newProver(t, next, s).requirePaths(price, first, 16)
			requireVerifies(t, s)
		}
	}
}

// The first release can follow a chain of format 2, and leaves an archive without a tree.
func testArchiveWithoutATree(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	_, height := publishRange(chain, price, 1, 12)
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db))
	s.WaitHeight(height)
	require.NoError(t, s.Close())
	undo := "DROP TABLE tree; DROP TABLE trims; DROP TABLE tokens; DROP INDEX listener_partitions; DELETE FROM vstream_schema WHERE version > 2"
	for table, columns := range map[string]string{
		"state": "log_first hashed pruned_time trimmed repairs", "listeners": "listener part revision last_error problem",
		"listener_parked": "part", "listener_definitions": "last_parked",
	} {
		for column := range strings.FieldsSeq(columns) {
			undo += "; ALTER TABLE " + table + " DROP COLUMN " + column
		}
	}
	execute(t, db, undo)
	s.Restart()
	newProver(t, chain, s).requirePaths(price, 1, 12)
	require.Equal(t, 22, requireVerifies(t, s).Hashes)
}
