package relayer_test

import (
	"context"
	"log"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstreamicq/relayer"
)

func Example() {
	var (
		source *client.Client // from client.Dial
		signer publish.Signer // from publish.FromKeyring
	)
	ctx := context.Background()
	r, err := relayer.Dial(ctx, relayer.Config{Source: source, Node: "http://localhost:30000", Signer: signer})
	if err != nil {
		log.Print(err)
		return
	}
	defer r.Close()
	log.Print("serving the queries of ", r.ClientID())
	log.Print(r.Run(ctx))
}
