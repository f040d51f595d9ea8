// Command benchserver is the server side of the subscribe suite in scripts/bench. With the
// argument "hub" it is a stream server, whose blocks it writes itself. With "floor" it is
// a bare gRPC server that broadcasts what it is given.
//
// It prints its gRPC and HTTP addresses, and then answers each line of input with a number:
//
//	block [HEX...]  send a block (for the floor, these messages); the Unix nanoseconds of its commit
//	memory          the bytes that the process holds after a collection
package main

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/inside"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	switch {
	case err != nil:
	case len(os.Args) == 2 && os.Args[1] == "hub":
		err = runHub(listener)
	case len(os.Args) == 2 && os.Args[1] == "floor":
		err = runFloor(listener)
	default:
		log.Fatal("usage: benchserver hub|floor")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func obey(send func(messages []string) (time.Time, error)) error {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if messages, isBlock := strings.CutPrefix(lines.Text(), "block"); isBlock {
			committed, err := send(strings.Fields(messages))
			if err != nil {
				return err
			}
			fmt.Println(committed.UnixNano())
			continue
		}
		var stats runtime.MemStats
		debug.FreeOSMemory()
		runtime.ReadMemStats(&stats)
		fmt.Println(stats.Sys - stats.HeapReleased)
	}
	return nil
}

// runHub gives the server a node that never answers, so that its own ingest stays out of the way.
func runHub(silentNode net.Listener) error {
	ctx := context.Background()
	home, err := os.MkdirTemp("", "vstream-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	config := server.DefaultConfig(home)
	config.Reader = client.Config{Nodes: []string{"http://" + silentNode.Addr().String()}, NoVerify: true}
	config.HTTPAddress, config.GRPCAddress, config.Logger = "127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	config.Subscriptions.Max, config.Subscriptions.MaxPerClient = 100_000, 100_000
	config.Subscriptions.CheckpointInterval = time.Hour // so that subscribers get only what the floor's do
	s, err := server.Start(ctx, config)
	if err != nil {
		return err
	}
	defer s.Close()

	var maker blocktest.Maker
	var height int64
	commit := func([]string) (committing time.Time, err error) {
		height++
		block := maker.Block(height, blocktest.Flush{{ID: "bench/feed", Value: make([]byte, 100)}})
		err = inside.Archive(s).Update(ctx, func(tx *archive.Tx) error {
			defer func() { committing = time.Now() }() // before the commit's sync, which so counts against us
			return tx.AddBlocks(block)
		})
		return committing, err
	}
	if _, err := commit(nil); err != nil {
		return err
	}
	fmt.Println(s.GRPCAddress(), strings.TrimPrefix(s.URL(), "http://"))
	return obey(commit)
}

// broadcast is a link in the chain that the floor's subscribers follow.
type broadcast struct {
	ready    chan struct{}
	messages [][]byte
	next     *broadcast
}

func runFloor(listener net.Listener) error {
	var coming atomic.Pointer[broadcast]
	coming.Store(&broadcast{ready: make(chan struct{})})
	floor := grpc.NewServer(grpc.ForceServerCodecV2(rawCodec{}), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		b := coming.Load()
		err := stream.SendMsg(new([]byte))
		for ; err == nil; b = b.next {
			<-b.ready
			for i := 0; i < len(b.messages) && err == nil; i++ {
				err = stream.SendMsg(&b.messages[i])
			}
		}
		return err
	}))
	go func() { _ = floor.Serve(listener) }()
	fmt.Println(listener.Addr(), "none")
	return obey(func(messages []string) (time.Time, error) {
		b := coming.Load()
		for _, text := range messages {
			message, err := hex.DecodeString(text)
			if err != nil {
				return time.Time{}, err
			}
			b.messages = append(b.messages, message)
		}
		b.next = &broadcast{ready: make(chan struct{})}
		coming.Store(b.next)
		defer close(b.ready)
		return time.Now(), nil
	})
}

type rawCodec struct{}

func (rawCodec) Name() string                         { return "proto" }
func (rawCodec) Unmarshal(mem.BufferSlice, any) error { return nil }

func (rawCodec) Marshal(message any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*message.(*[]byte))}, nil
}
