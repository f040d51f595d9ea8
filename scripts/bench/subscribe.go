package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	fanoutSubscribers = 5000
	fanoutConnections = 500
	fanoutRounds      = 120 // enough for each server to collect its garbage several times
	fanoutWarmRounds  = 3
	idleSubscribers   = 1000

	// The servers run in a program of their own, which may use the server's internal packages.
	fanoutServerPackage = "github.com/vstream-zone/vstream/x/vstream/server/internal/subscribe/benchserver"
)

// subscribeSuite measures what a stream server's subscribers cost in time and in memory.
func subscribeSuite(ctx context.Context, r *report) error {
	dir, err := os.MkdirTemp("", "vstream-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "benchserver")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", program, fanoutServerPackage).CombinedOutput(); err != nil {
		return fmt.Errorf("building the server: %w: %s", err, output)
	}
	if err := measureFanout(ctx, r, program); err != nil {
		return err
	}
	overGRPC, err := idleKiB(ctx, program, func(ctx context.Context, s *fanoutServer) error {
		_, err := s.subscribe(ctx, 1)
		return err
	})
	if err != nil {
		return err
	}
	overSSE, err := idleKiB(ctx, program, subscribeOverHTTP)
	if err != nil {
		return err
	}
	r.add("subscriber_kib", max(overGRPC, overSSE), atMost(100))
	r.add("subscriber_grpc_kib", overGRPC, noTarget)
	r.add("subscriber_sse_kib", overSSE, noTarget)
	return nil
}

// fanoutServer is a running benchserver.
type fanoutServer struct {
	process    *exec.Cmd
	in         io.WriteCloser
	out        *bufio.Reader
	grpc, http string
}

func startFanoutServer(ctx context.Context, program string, args ...string) (*fanoutServer, error) {
	s := &fanoutServer{process: exec.CommandContext(ctx, program, args...)}
	s.process.Stderr = os.Stderr
	var err error
	if s.in, err = s.process.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := s.process.StdoutPipe()
	if err == nil {
		err = s.process.Start()
	}
	if err != nil {
		return nil, err
	}
	s.out = bufio.NewReader(out)
	if _, err := fmt.Fscanln(s.out, &s.grpc, &s.http); err != nil {
		s.stop()
		return nil, fmt.Errorf("starting the server: %w", err)
	}
	return s, nil
}

func (s *fanoutServer) stop() {
	_ = s.in.Close()
	_ = s.process.Wait()
}

func (s *fanoutServer) ask(command string) (answer int64, err error) {
	if _, err = fmt.Fprintln(s.in, command); err == nil {
		_, err = fmt.Fscanln(s.out, &answer)
	}
	return answer, err
}

// rawCodec leaves responses undecoded, so that the subscribers take little of the CPU.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(request any) ([]byte, error) {
	return request.(*serverv1.SubscribeRequest).Marshal()
}

func (rawCodec) Unmarshal(data []byte, into any) error {
	*into.(*[]byte) = append((*into.(*[]byte))[:0], data...)
	return nil
}

// subscribe opens subscriptions on one new connection, which lasts as long as the context.
func (s *fanoutServer) subscribe(ctx context.Context, count int) (streams []grpc.ClientStream, err error) {
	conn, err := grpc.NewClient(s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	request := &serverv1.SubscribeRequest{Filters: []*serverv1.Filter{{Prefixes: []string{"bench/"}}}}
	for range count {
		stream, err := serverv1.NewSubscriptionsClient(conn).Subscribe(ctx, request, grpc.ForceCodec(rawCodec{}))
		if err == nil {
			err = stream.RecvMsg(new([]byte))
		}
		if err != nil {
			return nil, err
		}
		streams = append(streams, stream)
	}
	return streams, nil
}

func subscribeOverHTTP(ctx context.Context, s *fanoutServer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.http+"/v1/subscribe?prefix=bench/", nil)
	if err != nil {
		return err
	}
	res, err := new(http.Transport).RoundTrip(req) //nolint:bodyclose // it stays open until the context ends
	if err == nil && res.StatusCode != http.StatusOK {
		err = errors.New(res.Status)
	}
	return err
}

// receipt is one subscriber's copy of one block: an entry and its checkpoint.
type receipt struct {
	at                time.Time
	entry, checkpoint []byte
	err               error
}

// audience connects all the subscribers, and returns their receipts.
func (s *fanoutServer) audience(ctx context.Context) (<-chan receipt, error) {
	receipts := make(chan receipt, fanoutSubscribers)
	for range fanoutConnections {
		streams, err := s.subscribe(ctx, fanoutSubscribers/fanoutConnections)
		if err != nil {
			return nil, err
		}
		for _, stream := range streams {
			go func() {
				for r := (receipt{}); r.err == nil && ctx.Err() == nil; {
					r.err = errors.Join(stream.RecvMsg(&r.entry), stream.RecvMsg(&r.checkpoint))
					r.at = time.Now()
					receipts <- r
				}
			}()
		}
	}
	return receipts, nil
}

// broadcast has the server send one block, and returns each subscriber's delay and what all received.
func (s *fanoutServer) broadcast(command string, receipts <-chan receipt) (delays []time.Duration, last receipt, err error) {
	sent, err := s.ask(command)
	if err != nil {
		return nil, last, err
	}
	for i := range fanoutSubscribers {
		r := <-receipts
		if r.err != nil {
			return nil, last, r.err
		}
		if i > 0 && (!slices.Equal(r.entry, last.entry) || !slices.Equal(r.checkpoint, last.checkpoint)) {
			return nil, last, errors.New("two subscribers received different messages")
		}
		delays, last = append(delays, r.at.Sub(time.Unix(0, sent))), r
	}
	var message serverv1.SubscribeResponse
	if err := message.Unmarshal(last.entry); err != nil || message.GetEntry() == nil {
		return nil, last, fmt.Errorf("subscribers received %x, which is no entry", last.entry)
	}
	return delays, last, nil
}

func measureFanout(ctx context.Context, r *report, program string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var (
		servers   [2]*fanoutServer // ours, then the floor
		audiences [2]<-chan receipt
		delays    [2][]time.Duration
		err       error
	)
	for i, mode := range []string{"hub", "floor"} {
		if servers[i], err = startFanoutServer(ctx, program, mode); err != nil {
			return err
		}
		defer servers[i].stop()
		if audiences[i], err = servers[i].audience(ctx); err != nil {
			return err
		}
	}
	for round := range fanoutWarmRounds + fanoutRounds {
		command := "block"
		for i, server := range servers {
			runtime.GC()                      // of the subscribers, which would otherwise fall in either side's round by chance
			time.Sleep(50 * time.Millisecond) // for the acknowledgements of the last broadcast
			measured, received, err := server.broadcast(command, audiences[i])
			if err != nil {
				return err
			}
			if command = fmt.Sprintf("block %x %x", received.entry, received.checkpoint); round >= fanoutWarmRounds {
				delays[i] = append(delays[i], measured...)
			}
		}
	}
	p99 := func(samples []time.Duration) time.Duration {
		slices.Sort(samples)
		return samples[len(samples)*99/100]
	}
	ours, floor := p99(delays[0]), p99(delays[1])
	r.add("fanout_p99_over_floor", ratio(ours, floor), atMost(2))
	r.add("fanout_p99_ms", cost{time: ours}.milliseconds(), noTarget)
	r.add("fanout_floor_p99_ms", cost{time: floor}.milliseconds(), noTarget)
	return nil
}

// idleKiB returns what each subscriber, on a connection of its own, adds to a server's memory.
func idleKiB(ctx context.Context, program string, subscribe func(context.Context, *fanoutServer) error) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	s, err := startFanoutServer(ctx, program, "hub")
	if err != nil {
		return 0, err
	}
	defer s.stop()
	before, err := s.ask("memory")
	for i := 0; i < idleSubscribers && err == nil; i++ {
		err = subscribe(ctx, s)
	}
	if err == nil {
		_, err = s.ask("block") // so that their stacks and buffers have been used
	}
	if err != nil {
		return 0, err
	}
	time.Sleep(time.Second)
	after, err := s.ask("memory")
	return float64(after-before) / 1024 / idleSubscribers, err
}
