package main

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

const asIndexer = "VSTREAM_TEST_AS_INDEXER"

// TestMain lets the test binary stand in for the command, which saves linking it.
func TestMain(m *testing.M) {
	if os.Getenv(asIndexer) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestKillsNeitherLoseNorRepeatAnEntry(t *testing.T) {
	const id, rounds, perRound = "test/feed", 6, 300
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(2)
	home := t.TempDir()
	path := filepath.Join(home, "index.db")
	height, hash := chain.TrustRoot(0)
	require.NoError(t, cli.WriteTrustRoot(home, client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash}))
	require.NoError(t, cli.WriteSettings(home, cli.Settings{Nodes: []string{chain.Node().URL()}}))
	indexer := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-home", home, "-db", path, id)
		cmd.Env, cmd.Stderr = append(os.Environ(), asIndexer+"=1"), os.Stderr
		return cmd
	}
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(WAL)&_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(schema)
	require.NoError(t, err)

	random, published := rand.New(rand.NewPCG(1, 1)), 0
	for range rounds {
		killAt := published + 1 + random.IntN(perRound/2)
		for range perRound / 3 {
			chain.Publish(id, fmt.Sprint(published+1), fmt.Sprint(published+2), fmt.Sprint(published+3))
			published += 3
		}
		chain.Advance(1)
		cmd := indexer()
		require.NoError(t, cmd.Start())
		require.Eventually(t, func() bool {
			var count int
			return db.QueryRow(`SELECT count(*) FROM entries`).Scan(&count) == nil && count >= killAt
		}, 3*time.Minute, time.Millisecond)
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
	}
	chain.Block(func(ctx sdk.Context) {
		_, err := chain.Publisher("test").Finish(ctx, "feed", fmt.Append(nil, published+1))
		require.NoError(t, err)
	})
	chain.Advance(1)
	require.NoError(t, indexer().Run())

	var count, inPlace int
	require.NoError(t, db.QueryRow(`SELECT count(*), sum(rowid = sequence AND CAST(value AS TEXT) = sequence) FROM entries`).Scan(&count, &inPlace))
	require.Equal(t, published+1, count)
	require.Equal(t, count, inPlace)
}
