package server_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cosmos/gogoproto/jsonpb"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/maintain"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

func testRestartFromExport(newID string, importFirst bool) func(*testing.T, string) {
	return func(t *testing.T, db string) {
		old := simchain.New(t, simchain.Options{})
		publishRange(old, "oracle/price", 1, 6)
		s := servertest.Start(t, servertest.OnSim(old, old.Node()), servertest.DB(db))
		oracle := old.Publisher("oracle")
		// No header will ever prove the last block, which has a late flush too.
		publish := func(name, value string) func(sdk.Context) {
			return func(ctx sdk.Context) {
				_, err := oracle.UpdateState(ctx, name, []byte(value))
				require.NoError(t, err)
			}
		}
		last := old.Commit(simchain.Block{Begin: publish("price", "7"), Late: func(ctx sdk.Context) {
			publish("price", "8")(ctx)
			publish("quiet", "only")(ctx)
		}})
		s.WaitHeight(last - 1)
		require.NoError(t, s.Close())

		state, err := new(jsonpb.Marshaler).MarshalToString(old.Export())
		require.NoError(t, err)
		importGenesis := func() {
			genesis := fmt.Sprintf("\uFEFF{\"chain_id\": %q,\r\n\"app_state\": {\"vstream\": %s}}", newID, state)
			_, err := maintain.Import(t.Context(), openArchive(t, db), strings.NewReader(genesis))
			require.NoError(t, err)
		}
		next := simchain.New(t, simchain.Options{ChainID: newID, Genesis: old.Export()})
		_, height := publishRange(next, "oracle/price", 9, 10)
		if importFirst {
			importGenesis()
		}
		s = servertest.Start(t, servertest.OnSim(next, next.Node()), servertest.DB(db))
		s.WaitFor(func(status *serverv1.StatusResponse) bool { return status.ArchiveHeight == height })
		c := s.Dial()
		if !importFirst {
			_, err := readHistory(t, c, "oracle/price")
			require.ErrorIs(t, err, client.ErrGap)
			importGenesis()
		}
		require.True(t, isWhole(s.Status()), s.Status())
		requireHistory(t, c, "oracle/price", strings.Fields("1 2 3 4 5 6 7 8 9 10")...)
		report, err := maintain.Verify(t.Context(), openArchive(t, db), s.Reader())
		require.NoError(t, err)
		require.Equal(t, maintain.Report{Height: height, Streams: 3, Blocks: 9, Cells: 19, Hashes: 22}, report)
		newProver(t, next, s).requirePaths("oracle/price", 1, 10)
	}
}

func testExportAndVerify(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	full, pruned := chain.Node(), chain.Node()
	values, height := publishRange(chain, "oracle/price", 1, 10)
	source := servertest.Start(t, servertest.OnSim(chain, full))
	source.WaitHeight(height)
	var export bytes.Buffer
	counts, err := maintain.Export(t.Context(), openArchive(t, source.Config.DB), &export)
	require.NoError(t, err)
	require.Equal(t, maintain.Counts{Blocks: 10, Cells: 10}, counts)

	pruned.PruneState(height - 2)
	s := servertest.Start(t, servertest.OnSim(chain, pruned), servertest.DB(db))
	s.WaitHeight(height)
	a, c := openArchive(t, db), s.Dial()
	report, err := maintain.Verify(t.Context(), a, s.Reader())
	require.NoError(t, err)
	require.Equal(t, 2, report.Gaps)
	require.EqualValues(t, 7, report.Missing)

	whole := export.Bytes()
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for reason, damaged := range map[string][]byte{
		"cut short": whole[:len(whole)-40], "damaged": flipped, "neither": []byte("hello"), "compressed": {0x1f, 0x8b},
		"version": []byte("vstream archive 3\n"),
	} {
		_, err := maintain.Import(t.Context(), a, bytes.NewReader(damaged))
		require.ErrorContains(t, err, reason)
	}
	require.EqualValues(t, 7, s.Status().MissingEntries)
	_, err = maintain.Import(t.Context(), a, bytes.NewReader(whole))
	require.NoError(t, err)
	require.True(t, isWhole(s.Status()))
	requireHistory(t, c, "oracle/price", values...)

	// A consistent archive of another history, and one with a row changed or gone, are all wrong.
	other := simchain.New(t, simchain.Options{})
	publishRange(other, "oracle/price", 1, 12)
	_, err = maintain.Verify(t.Context(), a, servertest.Start(t, servertest.OnSim(other, other.Node())).Reader())
	require.ErrorIs(t, err, client.ErrVerification)
	for _, damage := range []string{
		"UPDATE cells SET cell = (SELECT cell FROM cells WHERE stream = 'vstream/journal' AND sequence = 4) WHERE sequence = 4",
		"DELETE FROM cells WHERE stream = 'oracle/price' AND sequence = 4",
		"DELETE FROM blocks WHERE sequence = 4",
		"DELETE FROM tree WHERE subtree = 5",
		"DELETE FROM tree WHERE subtree = 8",
		"UPDATE tree SET hash = (SELECT hash FROM tree WHERE subtree = 1) WHERE subtree = 19",
		"UPDATE tree SET hash = (SELECT hash FROM tree WHERE subtree = 1) WHERE subtree = 4",
	} {
		location := dbtest.SQLite(t)
		copied := openArchive(t, location)
		_, err = maintain.Import(t.Context(), copied, bytes.NewReader(whole))
		require.NoError(t, err)
		db, err := sql.Open("sqlite", location)
		require.NoError(t, err)
		_, err = db.Exec(damage)
		require.NoError(t, errors.Join(err, db.Close()))
		_, err = maintain.Verify(t.Context(), copied, s.Reader())
		require.ErrorIs(t, err, client.ErrVerification, damage)
	}
}
