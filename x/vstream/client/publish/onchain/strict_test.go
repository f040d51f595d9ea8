package onchain_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// strictNetwork has low limits, even on queries, wants fees, and keeps neither a transaction index nor block results.
func strictNetwork(t *testing.T) *localnet.Network {
	t.Helper()
	network := localnet.New(t, localnet.Config{
		EditState: func(encoding app.Encoding, state app.GenesisState) error {
			state[types.ModuleName] = encoding.Codec.MustMarshalJSON(&types.GenesisState{
				Params: types.Params{MaxValueBytes: 30_000, MaxCellBytes: 40_000, MaxCellValues: 2000, AccountsMayPublish: true},
			})
			return nil
		},
		EditGenesis: func(genesis *genutiltypes.AppGenesis) { genesis.Consensus.Params.Block.MaxGas = 1_000_000 },
	})
	require.NoError(t, network.Stop())
	for _, s := range []struct{ file, key, value string }{
		{"config.toml", "indexer", `"null"`},
		{"config.toml", "discard_abci_responses", "true"},
		{"config.toml", "max_tx_bytes", "12000"},
		{"app.toml", "query-gas-limit", `"10000"`},
		{"app.toml", "minimum-gas-prices", `"0.01stake"`},
	} {
		path := filepath.Join(network.Home(), "config", s.file)
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		setting := regexp.MustCompile(`(?m)^` + s.key + ` = .*$`)
		require.Regexp(t, setting, string(text))
		require.NoError(t, os.WriteFile(path, setting.ReplaceAll(text, []byte(s.key+" = "+s.value)), 0o600))
	}
	require.NoError(t, network.Start(t.Context()))
	return network
}

func TestStrictChain(t *testing.T) {
	network := strictNetwork(t)
	prices, err := sdk.ParseDecCoins("0.01stake")
	require.NoError(t, err)
	paying := publish.Config{GasPrices: prices}

	run(t, network, "no fee", func(f fixture) {
		_, err := f.update(f.open(publish.Config{}), "1")
		require.ErrorIs(f, err, sdkerrors.ErrInsufficientFee)
		require.NotErrorIs(f, err, publish.ErrUnknownOutcome)
	})

	run(t, network, "limits", func(f fixture) {
		values := append(numbered(4100, 1), numbered(20, 3000)...)
		stream := f.open(paying)
		f.proxy.Set(fault{Name: faultproxy.LoseReply, Method: broadcast, Times: 2})
		f.mustUpdate(stream, values...)
		require.Equal(f, 2, f.proxy.Fired(faultproxy.LoseReply))

		for size, want := range map[int]string{15_000: "one value of 15000 bytes", 29_000: "blocks hold 1000000", 30_001: "limit is 30000"} {
			_, err := f.update(stream, numbered(1, size)...)
			require.ErrorContains(f, err, want)
		}
		_, err = stream.Finish(f.Context(), []byte("end"))
		require.NoError(f, err)
		f.requireValues(append(values, "end")...)

		f.name += "/child"
		reached, err := f.open(paying).Fork(f.Context(), stream.ID(), 0, []byte("own"))
		require.NoError(f, err)
		require.EqualValues(f, len(values)+1, reached)
	})

	run(t, network, "a cell that no query has the gas to read", func(f fixture) {
		values := numbered(2, 5000)
		f.mustUpdate(f.open(paying), values[0])
		resumed, err := f.dial(paying).Resume(f.Context(), f.name, 1)
		require.NoError(f, err)
		f.mustUpdate(resumed, values...)
		require.EqualValues(f, 2, f.open(paying).Sequence())
	})

	run(t, network, "a competitor with the same values", testCompetitor(paying))

	run(t, network, "groups within the gas of a block", func(f fixture) {
		writer := f.writer(paying, publish.WriterOptions{})
		var all []publish.Entry
		for _, name := range numbered(60, 2) {
			pair := []publish.Entry{f.entry("/a"+name, name), f.entry("/b"+name, name)}
			require.NoError(f, writer.Write(f.Context(), pair...))
			all = append(all, pair...)
		}
		require.NoError(f, writer.Write(f.Context(), all...))
		err := writer.Close()
		require.ErrorIs(f, err, publish.ErrGroupTooLarge)
		require.ErrorContains(f, err, "group 61")
		require.Greater(f, writer.Progress().Transactions, 2)
		for _, name := range numbered(60, 2) {
			require.Equal(f, []string{name}, f.values(f.id+"/a"+name))
			require.Equal(f, f.heights(f.id+"/a"+name), f.heights(f.id+"/b"+name))
		}
	})

	run(t, network, "fee granter", func(f fixture) {
		// This chain has no x/feegrant, so its refusal shows that the granter arrives. TestLines uses a real grant.
		require.Contains(f, f.fails(1, "1", "--gas-prices", "0.01stake", "--fee-granter", network.Address(localnet.Key)), "fee grants are not enabled")
	})

	run(t, network, "history without an index", func(f fixture) {
		f.mustUpdate(f.open(paying), "1")
		history := clitest.CLI{Home: network.Home()}.Run(f, "history", f.id, "--tx-hash", "--node", network.RPC, "--no-verify")
		require.Zero(f, history.Status, history.Stderr)
		require.Contains(f, history.Stderr, "no node offers a transaction index")
		require.Contains(f, history.Stdout, `"value":"1"`)
	})
}
