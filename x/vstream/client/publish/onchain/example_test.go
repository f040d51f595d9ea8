package onchain_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
)

type Price struct {
	Cents int `json:"cents"`
}

func publishPrices(ctx context.Context, node string, signer publish.Signer) (uint64, error) {
	publisher, err := publish.Dial(ctx, publish.Config{Node: node, Signer: signer})
	if err != nil {
		return 0, err
	}
	defer publisher.Close()

	stream, err := publisher.Open(ctx, "price/atom")
	if err != nil {
		return 0, err
	}
	prices := publish.Typed(stream, client.JSON[Price]())
	return prices.UpdateState(ctx, Price{941}, Price{943})
}

func Example() {
	ctx := context.Background()
	network, err := localnet.Start(ctx, localnet.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer network.Close()

	signer, err := publish.FromKeyring(network.Keyring, localnet.Key)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(publishPrices(ctx, network.RPC, signer))
	// Output: 2 <nil>
}
