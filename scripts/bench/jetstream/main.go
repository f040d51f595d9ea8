// Command jetstream is the baseline of the listeners benchmark: a NATS JetStream server
// and its Go client in one process, joined by loopback TCP. It is a module of its own
// so that chains which import vstream don't inherit NATS.
//
// It fills a stream, and then for each line on standard input drains it through a new
// durable consumer and prints the nanoseconds that took. A line has a way to receive
// and how many batches may be unacknowledged, as in "push 8". The ways "fetch" and "push"
// wait for each ack's confirmation, and "ahead" is push with one wait for all at the end.
package main

import (
	"bufio"
	"encoding/hex"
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
	value     = flag.String("value", "", "each message, in `hex`")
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
		return errors.New("give -dir, and -entries that are a multiple of -batch, as in: echo fetch 1 | jetstream -dir data")
	}
	// Filling is not measured, and would take a sync for each message.
	if err := withServer(false, fill); err != nil {
		return err
	}
	return withServer(true, func(conn *nats.Conn, js nats.JetStreamContext) error {
		lines := bufio.NewScanner(os.Stdin)
		for lines.Scan() {
			var way string
			var window int
			if _, err := fmt.Sscan(lines.Text(), &way, &window); err != nil {
				return fmt.Errorf("%q is not a way and a window: %w", lines.Text(), err)
			}
			took, err := drain(conn, js, way, window)
			if err != nil {
				return err
			}
			fmt.Println(took.Nanoseconds())
		}
		return lines.Err()
	})
}

func withServer(syncAlways bool, work func(*nats.Conn, nats.JetStreamContext) error) error {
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
	return work(conn, js)
}

func fill(_ *nats.Conn, js nats.JetStreamContext) error {
	if _, err := js.AddStream(&nats.StreamConfig{Name: stream, Storage: nats.FileStorage}); err != nil {
		return err
	}
	value, err := hex.DecodeString(*value)
	if err != nil {
		return err
	}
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
func drain(conn *nats.Conn, js nats.JetStreamContext, way string, window int) (time.Duration, error) {
	confirmations, err := conn.SubscribeSync(nats.NewInbox())
	if err != nil {
		return 0, err
	}
	runtime.GC()
	start := time.Now()
	options := []nats.SubOpt{nats.AckAll(), nats.MaxAckPending(window * *batchSize), nats.DeliverAll()}
	var sub *nats.Subscription
	switch way {
	case "fetch":
		sub, err = js.PullSubscribe(stream, "drain", options...)
	case "push", "ahead":
		sub, err = js.SubscribeSync(stream, append(options, nats.Durable("drain"))...)
	default:
		err = fmt.Errorf("%q is not fetch, push or ahead", way)
	}
	if err != nil {
		return 0, err
	}
	unconfirmed := 0
	for range *entries / *batchSize {
		last, err := receive(sub)
		if err != nil {
			return 0, err
		}
		if way == "ahead" {
			err = conn.PublishRequest(last.Reply, confirmations.Subject, []byte("+ACK"))
			unconfirmed++
		} else {
			err = last.AckSync()
		}
		if err != nil {
			return 0, err
		}
	}
	for range unconfirmed {
		if _, err := confirmations.NextMsg(patience); err != nil {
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
	return took, errors.Join(confirmations.Unsubscribe(), sub.Unsubscribe()) // which deletes the consumer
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
