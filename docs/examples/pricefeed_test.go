// Package examples holds the recipes of docs/recipes.md, each with a test that runs it.
package examples

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
)

type Price struct {
	Cents int64 `json:"cents"`
}

func feedPrices(ctx context.Context, writer *publish.Writer, prices map[string]Price) error {
	var group []publish.Entry
	for symbol, price := range prices {
		value, err := json.Marshal(price)
		if err != nil {
			return err
		}
		group = append(group, publish.Entry{Name: "price/" + symbol, Value: value})
	}
	return writer.Write(ctx, group...)
}

func watchPrice(ctx context.Context, reader *client.Client, oracle string, show func(Price)) error {
	for price, err := range client.DecodeAll(client.JSON[Price](), reader.Updates(ctx, oracle+"/price/atom")) {
		if err != nil {
			return err
		}
		if price.Entry.Kind != client.KindFail {
			show(price.Data)
		}
	}
	return nil
}

func TestPriceFeed(t *testing.T) {
	network := localnet.New(t, localnet.Config{})
	ctx, stop := context.WithTimeout(t.Context(), localnet.Patience)
	defer stop()
	signer, err := publish.FromKeyring(network.Keyring, localnet.Key)
	require.NoError(t, err)
	publisher, err := publish.Dial(ctx, publish.Config{Node: network.RPC, Signer: signer})
	require.NoError(t, err)
	defer publisher.Close()
	writer, err := publisher.NewWriter(ctx, publish.WriterOptions{})
	require.NoError(t, err)
	feed := func(cents ...int64) {
		for _, c := range cents {
			require.NoError(t, feedPrices(ctx, writer, map[string]Price{"atom": {c}, "osmo": {c / 20}}))
		}
		require.NoError(t, writer.Flush(ctx))
		require.NoError(t, network.WaitBlocks(ctx, 2))
	}
	feed(941, 943)

	reader, err := client.Dial(ctx, client.Config{
		Nodes: []string{network.RPC},
		Trust: client.TrustRoot{ChainID: network.ChainID(), Height: network.TrustHeight, Hash: network.TrustHash},
	})
	require.NoError(t, err)
	defer reader.Close()
	var shown []Price
	err = watchPrice(ctx, reader, publisher.Address(), func(price Price) {
		if shown = append(shown, price); len(shown) == 1 {
			feed(938)
		} else {
			stop()
		}
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []Price{{943}, {938}}, shown)
}

func dial(t *testing.T, chain *simchain.Chain) *client.Client {
	height, hash := chain.TrustRoot(0)
	reader, err := client.Dial(t.Context(), client.Config{
		Nodes: []string{chain.Node().URL()},
		Trust: client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash},
	})
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	return reader
}
