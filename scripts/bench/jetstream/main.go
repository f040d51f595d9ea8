// Command jetstream is the baseline of the listeners benchmark: a NATS JetStream server
// and its Go client in one process, joined by loopback TCP. It is a module of its own
// so that chains which import vstream don't inherit NATS.
//
// It fills a stream, and then for each line on standard input drains it through a new
// durable consumer and prints the nanoseconds that took. A line names the way to
// receive: "fetch" or "push".
package main

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	stream   = "bench"
	patience = time.Minute
)

var (
	dir       = flag.String("dir", "", "keep the stream in this `folder`")
	entries   = flag.Int("entries", 10_000, "messages in the stream, a multiple of -batch")
	batchSize = flag.Int("batch", 100, "messages for each confirmed ack")
	size      = flag.Int("size", 100, "bytes in a message")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "jetstream:", err)
		os.Exit(1)
	}
}

func run() error {
	if *dir == "" || *batchSize < 1 || *entries%*batchSize != 0 {
		return errors.New("give -dir, and -entries that are a multiple of -batch, as in: echo fetch | jetstream -dir data")
	}
	// Filling is not measured, and would take a sync for each message.
	if err := withServer(false, fill); err != nil {
		return err
	}
	return withServer(true, func(js nats.JetStreamContext) error {
		lines := bufio.NewScanner(os.Stdin)
		for lines.Scan() {
			took, err := drain(js, lines.Text())
			if err != nil {
				return err
			}
			fmt.Println(took.Nanoseconds())
		}
		return lines.Err()
	})
}

func withServer(syncAlways bool, work func(nats.JetStreamContext) error) error {
	node, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: filepath.Join(*dir, "nats"), SyncAlways: syncAlways,
	})
	if err != nil {
		return err
	}
	node.Start()
	defer node.WaitForShutdown()
	defer node.Shutdown()
	if !node.ReadyForConnections(patience) {
		return errors.New("the server did not start")
	}
	conn, err := nats.Connect(node.ClientURL())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := conn.JetStream(nats.MaxWait(patience))
	if err != nil {
		return err
	}
	return work(js)
}

func fill(js nats.JetStreamContext) error {
	if _, err := js.AddStream(&nats.StreamConfig{Name: stream, Storage: nats.FileStorage}); err != nil {
		return err
	}
	value := bytes.Repeat([]byte("v"), *size)
	for range *entries / *batchSize {
		for range *batchSize - 1 {
			if _, err := js.PublishAsync(stream, value); err != nil {
				return err
			}
		}
		if _, err := js.Publish(stream, value); err != nil {
			return err
		}
	}
	return nil
}

// drain times a new consumer from its creation to the confirmation of its last ack.
// Either way of receiving has one batch in flight.
func drain(js nats.JetStreamContext, way string) (time.Duration, error) {
	runtime.GC()
	start := time.Now()
	options := []nats.SubOpt{nats.AckAll(), nats.MaxAckPending(*batchSize), nats.DeliverAll()}
	var (
		sub *nats.Subscription
		err error
	)
	switch way {
	case "fetch":
		sub, err = js.PullSubscribe(stream, "drain", options...)
	case "push":
		sub, err = js.SubscribeSync(stream, append(options, nats.Durable("drain"))...)
	default:
		err = fmt.Errorf("%q is not fetch or push", way)
	}
	if err != nil {
		return 0, err
	}
	for range *entries / *batchSize {
		last, err := receive(sub)
		if err != nil {
			return 0, err
		}
		if err := last.AckSync(); err != nil {
			return 0, err
		}
	}
	took := time.Since(start)

	info, err := sub.ConsumerInfo()
	if err != nil {
		return 0, err
	}
	if info.AckFloor.Stream != uint64(*entries) {
		return 0, fmt.Errorf("%d messages were acknowledged, not %d", info.AckFloor.Stream, *entries)
	}
	return took, sub.Unsubscribe() // which deletes the consumer
}

// receive takes a whole batch, and returns its last message.
func receive(sub *nats.Subscription) (last *nats.Msg, err error) {
	for left := *batchSize; left > 0; {
		if sub.Type() != nats.PullSubscription {
			if last, err = sub.NextMsg(patience); err != nil {
				return nil, err
			}
			left--
			continue
		}
		messages, err := sub.Fetch(left, nats.MaxWait(patience))
		if err != nil {
			return nil, err
		}
		last, left = messages[len(messages)-1], left-len(messages)
	}
	return last, nil
}
