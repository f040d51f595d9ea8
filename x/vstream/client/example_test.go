package client_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

func Example() {
	ctx := context.Background()
	hash, _ := hex.DecodeString("6BC6A444DE2776A8D7B55DDD991B8F3DA2B3C0A001365E8DF2DD7186547DC91B")
	reader, err := client.Dial(ctx, client.Config{
		Nodes: []string{"http://localhost:26657"},
		Trust: client.TrustRoot{ChainID: "vstream-dev", Height: 1, Hash: hash},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()

	for entry, err := range reader.Since(ctx, client.Cursor{Stream: "ticker/blocks"}) {
		if err != nil {
			log.Print(err)
			break
		}
		fmt.Printf("%d: %s\n", entry.Sequence, entry.Value)
	}
}

// Saving the cursor after each entry is handled gives at-least-once delivery.
func ExampleCursorFile() {
	follow := func(ctx context.Context, reader *client.Client, handle func(client.Entry) error) error {
		store, err := client.OpenCursorFile("trades.cursor")
		if err != nil {
			return err
		}
		cursor, err := store.Load(ctx, "dex/trades")
		if err != nil {
			return err
		}
		for entry, err := range reader.Since(ctx, cursor) {
			if err == nil {
				err = handle(entry)
			}
			if err == nil {
				err = store.Save(ctx, entry.Cursor())
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	_ = follow
}

func ExampleDecodeAll() {
	type price struct{ Cents int }
	// These stand in for a client's Since, Updates or History.
	entries := func(yield func(client.Entry, error) bool) {
		for i, value := range []string{`{"cents":941}`, `oops`, `{"cents":943}`} {
			if !yield(client.Entry{Sequence: uint64(i + 1), Kind: client.KindUpdate, Value: []byte(value)}, nil) {
				return
			}
		}
	}

	for typed, err := range client.DecodeAll(client.JSON[price](), entries) {
		if bad, ok := errors.AsType[*client.DecodeError](err); ok {
			fmt.Printf("skipping %d: %s\n", bad.Entry.Sequence, bad.Entry.Value)
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(typed.Data.Cents)
	}
	// Output:
	// 941
	// skipping 2: oops
	// 943
}
