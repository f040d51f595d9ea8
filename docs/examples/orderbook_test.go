package examples

import (
	"context"
	"encoding/json"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/keeper"
)

// Book is the size on offer at each price, after the delta with the sequence Through.
type Book struct {
	Through uint64          `json:"through"`
	Sizes   map[int64]int64 `json:"sizes"`
}

type Delta struct {
	Price  int64 `json:"price"`
	Change int64 `json:"change"`
}

func publishOrder(ctx context.Context, dex keeper.Publisher, book *Book, delta Delta) error {
	value, err := json.Marshal(delta)
	if err != nil {
		return err
	}
	if book.Through, err = dex.UpdateState(ctx, "deltas", value); err != nil {
		return err
	}
	if book.Sizes[delta.Price] += delta.Change; book.Through%100 != 1 {
		return nil
	}
	if value, err = json.Marshal(book); err == nil {
		_, err = dex.UpdateState(ctx, "book", value)
	}
	return err
}

func watchBook(ctx context.Context, reader *client.Client, show func(Book)) error {
	snapshot, err := reader.Snapshot(ctx, "dex/book", "dex/deltas")
	if err != nil {
		return err
	}
	entry, err := snapshot.Latest("dex/book")
	if err != nil {
		return err
	}
	typed, err := client.Decode(client.JSON[Book](), entry)
	if err != nil {
		return err
	}
	book, current := typed.Data, snapshot.Cell("dex/deltas").GetSequence()
	if book.Through == current {
		show(book)
	}
	deltas := reader.Since(ctx, client.Cursor{Stream: "dex/deltas", Sequence: book.Through})
	for delta, err := range client.DecodeAll(client.JSON[Delta](), deltas) {
		if err != nil {
			return err
		}
		book.Sizes[delta.Data.Price] += delta.Data.Change
		if book.Through = delta.Entry.Sequence; book.Through >= current {
			show(book)
		}
	}
	return nil
}

func TestOrderBook(t *testing.T) {
	chain := simchain.New(t, simchain.Options{})
	onChain := Book{Sizes: map[int64]int64{}}
	trade := func(orders int64) {
		chain.Block(func(ctx sdk.Context) {
			for i := range orders {
				require.NoError(t, publishOrder(ctx, chain.Publisher("dex"), &onChain, Delta{Price: 940 + i%7, Change: i%5 - 1}))
			}
		})
		chain.Advance(1)
	}
	trade(130)
	trade(20)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var shown []uint64
	err := watchBook(ctx, dial(t, chain), func(book Book) {
		require.True(t, maps.Equal(onChain.Sizes, book.Sizes))
		if shown = append(shown, book.Through); len(shown) == 1 {
			trade(1)
		} else {
			stop()
		}
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []uint64{150, 151}, shown)
}
