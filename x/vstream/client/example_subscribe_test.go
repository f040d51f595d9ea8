package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func ExampleClient_Subscribe() {
	follow := func(ctx context.Context, reader *client.Client, store client.CursorStore) error {
		filters := []filter.Filter{{
			Prefixes: []string{"dex/"},
			Where:    []filter.Clause{{Field: "bid.price", Op: ">=", Value: []byte("10")}},
		}}
		cursor, err := store.Load(ctx, types.JournalID)
		if err != nil {
			return err
		}
		save := client.OnCheckpoint(func(_ int64, cursor client.Cursor) error { return store.Save(ctx, cursor) })
		for match, err := range reader.Subscribe(ctx, filters, client.StartAt(1200), client.Resume(cursor), save) {
			if err != nil {
				return err
			}
			fmt.Printf("%s #%d: %s\n", match.Stream, match.Sequence, match.Value)
		}
		return nil
	}

	ctx := context.Background()
	var trust client.TrustRoot // from a source other than the server
	reader, err := client.Dial(ctx, client.Config{Servers: []string{"https://streams.example.com"}, Trust: trust})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()
	store, err := client.OpenCursorFile("dex.cursor")
	if err == nil {
		err = follow(ctx, reader, store)
	}
	log.Print(err)
}
