package main

import (
	"bufio"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

// serverJobVariable makes this program a server of the subscribe suite, which needs a heap
// of its own. The server prints its gRPC address and its URL, and runs until its input ends.
const serverJobVariable = "VSTREAM_BENCH_SERVER_JOB"

// serverJob asks for a stream server on a node or, without a node, for the floor.
type serverJob struct {
	Nodes  []string
	Trust  client.TrustRoot
	Height int64 // that the archive must have reached first
	Public bool  // it keeps the default limits
}

func runServerJob(encoded string) error {
	var job serverJob
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	if len(job.Nodes) == 0 {
		return runFloor()
	}
	return withArchive(context.Background(), client.Config{Nodes: job.Nodes, Trust: job.Trust}, job.Height, reportMemory, func(c *server.Config) {
		if job.Public {
			return
		}
		c.Subscriptions.Max, c.Subscriptions.MaxPerClient = 100_000, 100_000
		c.Subscriptions.CheckpointInterval = time.Hour // so that subscribers get only what the floor's do
	})
}

// reportMemory answers each line with the bytes that the process holds after a collection.
func reportMemory(s *server.Server) error {
	fmt.Println(s.GRPCAddress(), s.URL())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var stats runtime.MemStats
		debug.FreeOSMemory()
		runtime.ReadMemStats(&stats)
		fmt.Println(stats.Sys - stats.HeapReleased)
	}
	return nil
}

// broadcast is a link in the chain that the floor's subscribers follow.
type broadcast struct {
	ready    chan struct{}
	messages [][]byte
	next     *broadcast
}

// runFloor is a bare gRPC server. It sends each line's messages, given in hex, to all
// subscribers, and answers with the Unix nanoseconds at which it began.
func runFloor() error {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	var coming atomic.Pointer[broadcast]
	coming.Store(&broadcast{ready: make(chan struct{})})
	floor := grpc.NewServer(grpc.ForceServerCodecV2(rawCodec{}), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		b := coming.Load()
		err := stream.SendMsg([]byte{})
		for ; err == nil; b = b.next {
			<-b.ready
			for i := 0; i < len(b.messages) && err == nil; i++ {
				err = stream.SendMsg(b.messages[i])
			}
		}
		return err
	}))
	go func() { _ = floor.Serve(port) }() // until the process ends
	fmt.Println(port.Addr(), "none")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		b := coming.Load()
		for text := range strings.FieldsSeq(lines.Text()) {
			message, err := hex.DecodeString(text)
			if err != nil {
				return err
			}
			b.messages = append(b.messages, message)
		}
		b.next = &broadcast{ready: make(chan struct{})}
		coming.Store(b.next)
		began := time.Now()
		close(b.ready)
		fmt.Println(began.UnixNano())
	}
	return nil
}
