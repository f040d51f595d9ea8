// Package examples holds the recipes of docs/recipes.md, each with a test that runs it.
package examples

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/keeper"
)

type Price struct {
	Cents int64 `json:"cents"`
}

func publishPrice(ctx context.Context, oracle keeper.Publisher, price Price) error {
	value, err := json.Marshal(price)
	if err == nil {
		_, err = oracle.UpdateState(ctx, "price/atom", value)
	}
	return err
}

func watchPrice(ctx context.Context, reader *client.Client, show func(Price)) error {
	for price, err := range client.DecodeAll(client.JSON[Price](), reader.Updates(ctx, "oracle/price/atom")) {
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
	chain := simchain.New(t, simchain.Options{})
	publish := func(cents ...int64) {
		chain.Block(func(ctx sdk.Context) {
			for _, c := range cents {
				require.NoError(t, publishPrice(ctx, chain.Publisher("oracle"), Price{c}))
			}
		})
		chain.Advance(2)
	}
	publish(941, 943)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var shown []Price
	err := watchPrice(ctx, dial(t, chain), func(price Price) {
		if shown = append(shown, price); len(shown) == 1 {
			publish(950, 938)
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
