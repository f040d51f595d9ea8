package client_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

func latestValue(t *testing.T, config client.Config) (string, error) {
	r := dial(t, config)
	defer r.Close()
	entry, err := r.Latest(deadline(t), feed)
	return string(entry.Value), err
}

func TestValidatorsMayChangeCompletely(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 1, 1)
	for _, set := range [][2]int{{2, 4}, {10, 3}, {100, 130}, {300, 1}} {
		chain.Commit(simchain.Block{NextValidators: simchain.NewValidators(set[0], set[1])})
		chain.Advance(5)
	}
	value, err := latestValue(t, configFor(chain, chain.Node().URL()))
	require.NoError(t, err)
	require.Equal(t, "v1", value)
}

func TestSavedStateKeepsTrustAlive(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	chain.Commit(simchain.Block{Time: time.Now().Add(-3 * time.Hour)})
	chain.Publish(feed, "v1")
	chain.Advance(5)
	node := chain.Node()
	config := configFor(chain, node.URL())
	config.StateDir, config.TrustingPeriod = t.TempDir(), 2*time.Hour

	_, err := latestValue(t, config)
	require.ErrorIs(t, err, client.ErrTrustExpired)
	require.ErrorContains(t, err, "trusting period of 2h")

	config.TrustingPeriod = 4 * time.Hour
	var readers sync.WaitGroup
	errs := make([]error, 8)
	for i := range errs {
		readers.Go(func() { _, errs[i] = latestValue(t, config) })
	}
	readers.Wait()
	require.Equal(t, make([]error, 8), errs)
	saved, err := client.SavedHeader(config)
	require.NoError(t, err)
	require.Equal(t, chain.Height(), saved.Height)

	// The root has expired and is pruned, and the saved header carries on.
	config.TrustingPeriod = 2 * time.Hour
	chain.Publish(feed, "v2")
	chain.Advance(1)
	node.PruneBlocks(chain.Height() - 1)
	value, err := latestValue(t, config)
	require.NoError(t, err)
	require.Equal(t, "v2", value)

	// A later reader of this state does not go back to an earlier height.
	node.Unprune()
	node.StandAt(5)
	config.Timeout = time.Nanosecond
	_, err = latestValue(t, config)
	require.ErrorIs(t, err, client.ErrUnavailable)
	require.ErrorContains(t, err, "behind")

	files, err := filepath.Glob(filepath.Join(config.StateDir, "*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	require.NoError(t, os.Truncate(files[0], 100))
	_, err = client.Dial(deadline(t), config)
	require.ErrorContains(t, err, files[0])
}

func TestAResetChainFailsVerification(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 10, 1)
	config := configFor(chain, chain.Node().URL())
	config.StateDir = t.TempDir()
	_, err := latestValue(t, config)
	require.NoError(t, err)

	for _, blocks := range []int{3, 20} {
		reset := simchain.New(t, simchain.Options{Validators: simchain.NewValidators(50, 4)})
		reset.Publish(feed, "false")
		reset.Advance(blocks)
		config.Nodes = []string{reset.Node().URL()}
		_, err = latestValue(t, config)
		require.ErrorIs(t, err, client.ErrVerification)
	}
}

func TestWitnesses(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	branch := chain.Branch(chain.Height())
	chain.Publish(feed, "true")
	chain.Advance(1)
	branch.Publish(feed, "false")
	branch.Advance(1)
	honest, forked, lagging := chain.Node(), branch.Node(), chain.Node()
	lagging.StandAt(3)
	forger := faultproxy.Start(t, honest.URL())
	forger.Set(fault{Name: faultproxy.ForgeHeader, From: 2})

	config := configFor(chain, forked.URL())
	config.Witnesses = []string{honest.URL()}
	_, err := latestValue(t, config)
	require.ErrorIs(t, err, client.ErrVerification)
	require.ErrorContains(t, err, "both are validly signed")

	r := dial(t, configFor(chain, forked.URL(), honest.URL()))
	eventually(t, func() bool { // a second node is compared in passing, so it may come late
		_, err = r.Latest(deadline(t), feed)
		return err != nil
	})
	require.ErrorContains(t, err, "both are validly signed")

	config = configFor(chain, honest.URL())
	config.Witnesses = []string{forger.URL(), lagging.URL(), chain.Node().URL()}
	value, err := latestValue(t, config)
	require.NoError(t, err)
	require.Equal(t, "true", value)

	config.Witnesses, config.RequestTimeout, config.Timeout = []string{lagging.URL()}, 2*time.Second, time.Second
	_, err = latestValue(t, config)
	require.ErrorIs(t, err, client.ErrUnavailable)
	require.ErrorContains(t, err, "no witness confirms")
}

func TestHeaderTimes(t *testing.T) {
	t.Parallel()
	at := func(offset time.Duration) client.Config {
		chain := simchain.New(t, simchain.Options{Clock: func() time.Time { return time.Now().Add(offset) }})
		chain.Publish(feed, "v1")
		chain.Advance(3)
		return configFor(chain, chain.Node().URL())
	}
	config := at(-time.Hour)
	config.MaxAge = 2 * time.Hour
	_, err := latestValue(t, config)
	require.NoError(t, err)
	config.MaxAge = time.Minute
	_, err = latestValue(t, config)
	require.ErrorIs(t, err, client.ErrStale)

	config = at(time.Hour)
	config.Timeout = time.Nanosecond
	r := dial(t, config)
	_, err = r.Latest(deadline(t), feed)
	require.ErrorContains(t, err, "check this machine's clock")
	require.Empty(t, r.caught())
}

func TestOnlyNoVerifyTurnsVerificationOff(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 2, 1)
	chain.Publish(feed, "v3")
	config := client.Config{Nodes: []string{chain.Node().URL()}}
	_, err := client.Dial(deadline(t), config)
	require.ErrorIs(t, err, client.ErrBadRequest)
	require.ErrorContains(t, err, "no trust root")

	root, err := client.UnverifiedRoot(deadline(t), config, 2)
	require.NoError(t, err)
	_, hash := chain.TrustRoot(2)
	require.Equal(t, client.TrustRoot{ChainID: chain.ID(), Height: 2, Hash: hash}, root)

	var log bytes.Buffer
	config.NoVerify, config.Logger = true, slog.New(slog.NewTextHandler(&log, nil))
	r := dial(t, config)
	require.Equal(t, numbered(3, 1), mustRead(t, r.History(deadline(t), feed), 0))
	r.Close()
	require.Contains(t, log.String(), "verification is off")
}

func TestAConflictOutlivesTheRunThatSawIt(t *testing.T) {
	t.Parallel()
	for name, blocksSince := range map[string]int{"at the saved header": 0, "after it": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain := feedChain(t, 3, 1)
			branch := chain.Branch(chain.Height())
			chain.Publish(feed, "true")
			chain.Advance(1)
			branch.Publish(feed, "false")
			branch.Advance(1)
			honest, down := chain.Node(), chain.Node()
			down.Stop()
			config := configFor(chain, branch.Node().URL())
			config.StateDir = t.TempDir()
			value, err := latestValue(t, config)
			require.NoError(t, err)
			require.Equal(t, "false", value, "nothing contradicts it")
			if blocksSince > 0 {
				chain.Advance(blocksSince)
				branch.Advance(blocksSince)
			}

			unconfirmed := config
			unconfirmed.Witnesses, unconfirmed.Timeout = []string{down.URL()}, time.Second
			_, err = latestValue(t, unconfirmed)
			require.ErrorContains(t, err, "no witness confirms")
			require.NoError(t, client.SavedConflict(config))

			config.Witnesses = []string{honest.URL()}
			_, err = latestValue(t, config)
			require.ErrorContains(t, err, "both are validly signed")
			files, _ := filepath.Glob(filepath.Join(config.StateDir, "*.conflict.json"))
			require.Len(t, files, 1)
			require.ErrorContains(t, err, files[0])
			evidence, err := os.ReadFile(files[0])
			require.NoError(t, err)
			for _, side := range []*simchain.Chain{chain, branch} {
				_, hash := side.TrustRoot(side.Height())
				require.Contains(t, string(evidence), fmt.Sprintf("%X", hash))
			}

			config.Nodes, config.Witnesses = []string{honest.URL()}, nil
			_, err = client.Dial(deadline(t), config)
			require.ErrorIs(t, err, client.ErrVerification)
			require.Equal(t, client.SavedConflict(config), err)
			config.Trust.Height, config.Trust.Hash = chain.TrustRoot(chain.Height())
			value, err = latestValue(t, config)
			require.NoError(t, err)
			require.Equal(t, "true", value)
		})
	}
}

func TestASlowClockOnlyDelaysValues(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	at := func(ahead time.Duration, value string) {
		chain.Commit(simchain.Block{Time: time.Now().Add(ahead), Begin: func(ctx sdk.Context) {
			_, err := chain.Publisher("test").UpdateState(ctx, strings.TrimPrefix(feed, "test/"), []byte(value))
			require.NoError(t, err)
		}})
	}
	at(12*time.Second, "v4") // its header proves v3, and is within the drift after two seconds
	at(13*time.Second, "v5")
	at(time.Hour, "v6")
	var log bytes.Buffer
	config := configFor(chain, chain.Node().URL())
	config.Logger, config.PollInterval = slog.New(slog.NewTextHandler(&log, nil)), 50*time.Millisecond
	r := dial(t, config)
	require.Equal(t, numbered(1, 4), mustRead(t, r.Since(deadline(t), start), 4))
	snapshot, err := r.Provable(deadline(t), feed)
	require.NoError(t, err)
	require.EqualValues(t, 4, snapshot.Cell(feed).Sequence)
	r.Close()
	require.Contains(t, log.String(), "this machine's clock")
	require.Empty(t, r.caught())
}

func TestAHeightAboveTheChainsHasItsOwnError(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	_, err := take(dial(t, configFor(chain, chain.Node().URL())).History(deadline(t), feed, client.FromHeight(1000)), 0)
	require.ErrorIs(t, err, client.ErrFutureHeight)
	require.ErrorIs(t, err, client.ErrBadRequest)
}
