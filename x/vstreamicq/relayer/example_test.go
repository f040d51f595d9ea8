package relayer_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/vstream-zone/vstream/app/mirror"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/relayer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	ctx, stop := context.WithTimeout(context.Background(), localnet.Patience)
	source := must(localnet.Start(ctx, localnet.Config{ChainID: "source"}))
	defer source.Close()
	destination := must(localnet.Start(ctx, localnet.Config{ChainID: "destination", Keys: []string{"relayer"}}))
	defer destination.Close()
	read := func(chain *localnet.Network) *client.Client {
		trust := client.TrustRoot{ChainID: chain.ChainID(), Height: chain.TrustHeight, Hash: chain.TrustHash}
		return must(client.Dial(ctx, client.Config{Nodes: []string{chain.RPC}, Trust: trust, Timeout: localnet.Patience}))
	}
	originals, copies := read(source), read(destination)
	defer originals.Close()
	defer copies.Close()

	r := must(relayer.Dial(ctx, relayer.Config{
		Source: originals,
		Node:   destination.RPC,
		Signer: must(publish.FromKeyring(destination.Keyring, "relayer")),
		Logger: slog.New(slog.DiscardHandler),
	}))
	defer r.Close()
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.Run(ctx); err != nil {
			fmt.Println(err)
		}
	})
	defer running.Wait()
	defer stop()

	publisher, follower := source.Address(localnet.Key), destination.Address(localnet.Key)
	must(destination.Commit(ctx, localnet.Key, &mirror.MsgStart{Owner: follower, ClientID: r.ClientID(), Stream: publisher + "/price"}))
	must(source.Commit(ctx, localnet.Key, &streamtypes.MsgUpdateState{Owner: publisher, Name: "price", Values: [][]byte{[]byte("9.41")}}))
	fmt.Printf("%s %s\n", r.ClientID(), must(copies.WaitFor(ctx, mirror.Stream(1), 1)).Value)
	// Output: 07-tendermint-0 9.41
}
