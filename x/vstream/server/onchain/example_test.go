package onchain_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

// This starts a server beside a local chain, and reads through it with no other source.
func Example() {
	ctx := context.Background()
	network, err := localnet.Start(ctx, localnet.Config{Ticker: true})
	if err != nil {
		log.Panic(err)
	}
	defer network.Close()
	home, err := os.MkdirTemp("", "vstream-server")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(home)

	trust := client.TrustRoot{ChainID: network.ChainID(), Height: network.TrustHeight, Hash: network.TrustHash}
	config := server.DefaultConfig(home)
	config.Reader = client.Config{Nodes: []string{network.RPC}, Trust: trust}
	config.HTTPAddress, config.GRPCAddress = "127.0.0.1:0", "127.0.0.1:0"
	s, err := server.Start(ctx, config)
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()

	reader, err := client.Dial(ctx, client.Config{Servers: []string{s.URL()}, Trust: trust})
	if err != nil {
		log.Panic(err)
	}
	defer reader.Close()
	for entry, err := range reader.Since(ctx, client.Cursor{Stream: "ticker/blocks"}) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(entry.Stream, entry.Sequence)
		break
	}
	// Output: ticker/blocks 1
}
