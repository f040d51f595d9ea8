package listener_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

func Example() {
	if err := consume(context.Background(), os.Getenv("VSTREAM_TOKEN")); err != nil {
		log.Fatal(err)
	}
}

func consume(ctx context.Context, token string) error {
	server, err := listener.New(listener.Config{Servers: []string{"http://127.0.0.1:26660"}, Token: token})
	if err != nil {
		return err
	}
	_, err = server.Create(ctx, listener.Definition{Name: "trades", Filters: []filter.Filter{{Prefixes: []string{"dex/"}}}})
	if err != nil {
		return err
	}
	for batch, err := range server.Consume(ctx, "trades") {
		if err != nil {
			return err
		}
		if failure := store(batch.Entries); failure == nil {
			err = batch.Ack(ctx)
		} else {
			err = batch.Fail(ctx, failure.Error())
		}
		if err != nil {
			log.Print("the batch may come again: ", err)
		}
	}
	return nil
}

func store(entries []client.Entry) error {
	_, err := fmt.Println(len(entries), "entries")
	return err
}
