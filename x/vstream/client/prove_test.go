package client_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// fork makes a block in which test/NAME branches from a parent, with its name as its first value.
func fork(t *testing.T, chain *simchain.Chain, name, parent string, sequence uint64) {
	chain.Block(func(ctx sdk.Context) {
		_, err := chain.Publisher("test").Fork(ctx, name, parent, sequence, []byte(name))
		require.NoError(t, err)
	})
}

func proveOnce(t *testing.T, config client.Config, id string, sequence uint64) *client.Receipt {
	prover := dial(t, config)
	defer prover.Close()
	receipt, err := prover.Prove(deadline(t), id, sequence)
	require.NoError(t, err)
	return receipt
}

func checkerAt(chain *simchain.Chain, height int64) client.Checker {
	height, hash := chain.TrustRoot(height)
	return client.Checker{Root: client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash}}
}

func TestEveryEntryHasAReceipt(t *testing.T) {
	t.Parallel()
	chain := dexChain(t)
	chain.Publish("test/large", strings.Repeat("\x01", int(types.DefaultParams().MaxValueBytes)))
	chain.Advance(1)
	prover, node := dial(t, throughServers(chain, serverOf(t, chain))), dial(t, configFor(chain, chain.Node().URL()))
	for _, id := range []string{"dex/a", "dex/b", "other/x", "test/large", types.JournalID} {
		entries, err := take(node.History(deadline(t), id), 0)
		require.NoError(t, err)
		for _, entry := range entries {
			receipt, err := prover.Prove(deadline(t), id, entry.Sequence)
			require.NoError(t, err)
			verified, err := client.VerifyReceipt(receipt.Text, checkerAt(chain, 1))
			require.NoError(t, err)
			require.Equal(t, entry, verified.Entry)
			require.Equal(t, checkerAt(chain, chain.Height()).Root, verified.Header)
			require.Empty(t, membersOf(t, string(receipt.Text)).Hint)
		}
		_, err = prover.Prove(deadline(t), id, entries[0].Sequence+1)
		require.ErrorIs(t, err, client.ErrNotFound)
	}
	_, err := prover.Prove(deadline(t), "dex/none", 1)
	require.ErrorIs(t, err, client.ErrNotFound)
	_, err = node.Prove(deadline(t), "dex/a", 1)
	require.ErrorContains(t, err, "needs a stream server")
}

func TestAnInheritedEntryHasItsAncestorsReceipt(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 2, 2)
	fork(t, chain, "child", feed, 3)
	fork(t, chain, "grandchild", "test/child", 4)
	chain.Advance(1)
	config := throughServers(chain, serverOf(t, chain))
	for sequence, want := range map[uint64][]string{
		1: {"test/grandchild", "test/child", feed}, 3: {"test/grandchild", "test/child", feed},
		4: {"test/grandchild", "test/child"}, 5: {"test/grandchild"},
	} {
		receipt := proveOnce(t, config, "test/grandchild", sequence)
		require.Equal(t, sequence, receipt.Entry.Sequence)
		require.Equal(t, want, append(membersOf(t, string(receipt.Text)).Hint, receipt.Entry.Stream))
	}
}

func TestEntriesBeforeTheLogHaveNoReceipt(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{Format1: true})
	for _, value := range numbered(1, 3) {
		chain.Publish(feed, value)
	}
	chain.Advance(1)
	prover := dial(t, throughServers(chain, serverOf(t, chain)))
	_, err := prover.Prove(deadline(t), feed, 3)
	require.ErrorIs(t, err, client.ErrNoPath)
	require.ErrorContains(t, err, "format 1")

	chain.StartLog()
	chain.Publish(feed, "v4")
	chain.Advance(1)
	eventually(t, func() bool { _, err := prover.Prove(deadline(t), feed, 4); return err == nil })
	_, err = prover.Prove(deadline(t), feed, 2)
	require.ErrorIs(t, err, client.ErrNoPath)
	require.ErrorContains(t, err, "older than the log, which starts at the journal's entry 3")
}

func TestAFalsePathGivesNoReceipt(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 5, 1)
	liar := faultproxy.Start(t, serverOf(t, chain))
	liar.Set(fault{Name: faultproxy.ChangeLogPath})
	_, err := dial(t, throughServers(chain, liar.URL())).Prove(deadline(t), feed, 2)
	require.ErrorIs(t, err, client.ErrVerification)
}

func TestTheCheckersHomeHelpsAndHinders(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	home := configFor(chain, chain.Node().URL())
	checker := checkerAt(chain, 2)
	checker.StateDir = t.TempDir()
	home.Trust, home.StateDir = checker.Root, checker.StateDir
	byHash := client.Checker{Root: client.TrustRoot{Hash: checker.Root.Hash}, StateDir: checker.StateDir}
	config := throughServers(chain, serverOf(t, chain))
	old := proveOnce(t, config, feed, 1).Text
	refusal := func(text []byte, checker client.Checker) error {
		_, err := client.VerifyReceipt(text, checker)
		return err
	}

	require.ErrorIs(t, refusal(old, checker), client.ErrOtherRoot, "nobody has the root's header yet")
	branch := chain.Branch(chain.Height())
	chain.Commit(simchain.Block{NextValidators: simchain.NewValidators(10, 4)})
	saved := chain.Advance(3)
	_, err := latestValue(t, home)
	require.NoError(t, err)
	require.NoError(t, refusal(old, checker), "the home has the root, and a header that is too new")
	require.NoError(t, refusal(old, byHash))

	chain.Advance(1)
	var renewed *client.Receipt
	eventually(t, func() bool { renewed = proveOnce(t, config, feed, 1); return renewed.Header.Height > saved })
	late := checker
	late.Now = chain.LightBlock(2).Time.Add(client.DefaultTrustingPeriod)
	require.ErrorIs(t, refusal(old, late), client.ErrTrustExpired)
	require.NoError(t, refusal(renewed.Text, late), "the saved header outlives the root")
	require.ErrorContains(t, refusal(old, checkerAt(chain, saved)), "a newer root cannot verify")
	require.NoError(t, refusal(renewed.Text, checkerAt(chain, 1)), "the receipt bridges the change of validators")

	branch.Publish(feed, "false")
	branch.Advance(int(saved - branch.Height()))
	rival := proveOnce(t, throughServers(branch, serverOf(t, branch)), feed, 4).Text
	require.ErrorContains(t, refusal(rival, checker), fmt.Sprintf("height %d is not the trusted one", saved))

	branch.Advance(1)
	home.StateDir, home.Witnesses = t.TempDir(), []string{branch.Node().URL()}
	_, err = latestValue(t, home)
	require.ErrorContains(t, err, "both are validly signed")
	checker.StateDir, byHash.StateDir = home.StateDir, home.StateDir
	for _, checker := range []client.Checker{checker, byHash} {
		err := refusal(old, checker)
		require.ErrorIs(t, err, client.ErrVerification)
		require.ErrorContains(t, err, "both are validly signed")
	}
}

func TestProveAndVerifyCommands(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	fork(t, chain, "fork", feed, 2)
	chain.Advance(1)
	server := serverOf(t, chain)
	home, run := trustingHome(t, chain)
	proved := home.Run(t, "prove", "test/fork", "2", "--server", server)
	require.Zero(t, proved.Status, proved.Stderr)
	require.Contains(t, proved.Stderr, "is a hint")
	require.Empty(t, printed(t, home.Run(t, "prove", feed, "4", "--server", server), 6))
	require.Empty(t, printed(t, home.Run(t, "prove", feed, "two", "--server", server), 2))
	require.Empty(t, printed(t, home.Run(t, "prove", feed, "1", "--server", server, "--no-verify"), 2))
	require.Empty(t, printed(t, run(chain.Node().URL(), "prove "+feed+" 1"), 2))
	file := filepath.Join(t.TempDir(), "receipt.json")
	save := func(text string) { require.NoError(t, os.WriteFile(file, []byte(text), 0o600)) }
	save(proved.Stdout)

	source, connections := watchedAddress(t)
	require.NoError(t, cli.WriteSettings(home.Home, cli.Settings{Nodes: []string{source}, Servers: []string{source}, Witnesses: []string{source}}))
	stranger := clitest.New(t)
	require.NoError(t, cli.WriteSettings(stranger.Home, cli.Settings{Nodes: []string{source}}))
	hashAt := func(height int64) string { return fmt.Sprintf("%X", checkerAt(chain, height).Root.Hash) }
	line := home.Output(t, "history", feed, "--from-sequence", "2", "--limit", "1", "--server", server, "--witness", chain.Node().URL())
	require.Equal(t, line, home.Output(t, "verify", file))
	require.Equal(t, line, stranger.Output(t, "verify", file, "--hash", hashAt(chain.Height())))
	require.Equal(t, line, stranger.Output(t, "verify", file, "--hash", " 0x"+strings.ToLower(hashAt(1))))
	require.Empty(t, printed(t, stranger.Run(t, "verify", file), 2), "a root inside the receipt is not believed")
	require.Empty(t, printed(t, stranger.Run(t, "verify", file, "--hash", "abcd"), 2))
	require.Empty(t, printed(t, stranger.Run(t, "verify", file, "--hash", hashAt(2)), 5))
	require.Empty(t, printed(t, home.Run(t, "verify", file, "--trusting-period", time.Nanosecond.String()), 5))
	piped := exec.CommandContext(deadline(t), clitest.Binary(t), "verify", "-", "--home", home.Home)
	piped.Stdin = strings.NewReader(proved.Stdout)
	output, err := piped.Output()
	require.NoError(t, err)
	require.Equal(t, strings.TrimSpace(line), strings.TrimSpace(string(output)))

	for _, text := range []string{strings.Replace(proved.Stdout, `"v2"`, `"v3"`, 1), "", proved.Stdout + strings.Repeat(" ", client.MaxReceiptBytes)} {
		save(text)
		require.Empty(t, printed(t, home.Run(t, "verify", file), 5))
	}
	require.Zero(t, connections.Load(), "verifying opens no connection")
	home.Run(t, "latest", feed, "--timeout", "1s")
	require.NotZero(t, connections.Load(), "a command that reads does")
}

// watchedAddress returns the address of a source that refuses everything, and counts its connections.
func watchedAddress(t *testing.T) (string, *atomic.Int64) {
	var connections atomic.Int64
	source := httptest.NewUnstartedServer(http.NotFoundHandler())
	source.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	source.Start()
	t.Cleanup(source.Close)
	return source.URL, &connections
}
