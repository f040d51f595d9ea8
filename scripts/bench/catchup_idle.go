package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	idleStreams = 20
	// idleWindow takes in one of the followers' unprompted proofs of every stream.
	idleWindow = 65 * time.Second
)

// idleRequests follows quiet streams on a chain that is otherwise busy, with every event dropped.
func idleRequests(ctx context.Context, r *report, network *localnet.Network) error {
	ctx, cancel := context.WithTimeout(ctx, idleWindow+localnet.Patience)
	defer cancel()
	owner := network.Address(localnet.Key)
	msgs := make([]sdk.Msg, idleStreams)
	for i := range msgs {
		msgs[i] = &types.MsgUpdateState{Owner: owner, Name: fmt.Sprint("quiet", i), Values: [][]byte{[]byte("v")}}
	}
	if _, err := network.Commit(ctx, localnet.Key, msgs...); err != nil {
		return err
	}
	proxy, err := faultproxy.Listen(0, network.RPC)
	if err != nil {
		return err
	}
	defer proxy.Close()
	proxy.Set(faultproxy.Fault{Name: faultproxy.DropEvents})
	reader, err := client.Dial(ctx, readerConfig(network, proxy.URL()))
	if err != nil {
		return err
	}
	defer reader.Close()

	arrivals := make(chan error, 3*idleStreams)
	for i := range idleStreams {
		go func() {
			for _, err := range reader.Since(ctx, client.Cursor{Stream: fmt.Sprint(owner, "/quiet", i)}) {
				arrivals <- err
			}
		}()
	}
	for range idleStreams {
		if err := <-arrivals; err != nil {
			return err
		}
	}
	proxy.ResetCounts()
	select {
	case err := <-arrivals:
		return errors.Join(errors.New("a quiet stream was not quiet"), err)
	case <-time.After(idleWindow):
	}
	calls := 0
	for name, count := range proxy.Counts().Calls {
		if !strings.HasPrefix(name, "/") { // queries are counted by path as well
			calls += count
		}
	}

	if _, err := network.Commit(ctx, localnet.Key, msgs[0]); err != nil {
		return err
	}
	committed := time.Now()
	if err := <-arrivals; err != nil {
		return err
	}
	r.add("idle_requests_per_second", float64(calls)/idleWindow.Seconds(), atMost(2))
	r.add("idle_arrival_seconds", time.Since(committed).Seconds(), atMost(5))
	return nil
}
