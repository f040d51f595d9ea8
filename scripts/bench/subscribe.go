package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"

	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	fanoutSubscribers = 5000
	fanoutConnections = 500
	fanoutRounds      = 120 // enough for each server to collect its garbage several times
	fanoutWarmRounds  = 3
	idleSubscribers   = 1000
)

// subscribeSuite measures what a stream server's subscribers cost in time and in memory.
func subscribeSuite(ctx context.Context, r *report) error {
	if err := measureFanout(ctx, r); err != nil {
		return err
	}
	overGRPC, err := idleKiB(ctx, func(ctx context.Context, s *fanoutServer) error {
		_, err := s.subscribe(ctx, 1)
		return err
	})
	if err != nil {
		return err
	}
	overSSE, err := idleKiB(ctx, subscribeOverHTTP)
	if err != nil {
		return err
	}
	r.add("subscriber_kib", max(overGRPC, overSSE), atMost(100))
	r.add("subscriber_grpc_kib", overGRPC, noTarget)
	r.add("subscriber_sse_kib", overSSE, noTarget)
	return nil
}

// fanoutServer is a running [serverJob].
type fanoutServer struct {
	*program
	grpc, url string
}

func startFanoutServer(ctx context.Context, job serverJob) (*fanoutServer, error) {
	s := new(fanoutServer)
	cmd, err := selfWithJob(ctx, serverJobVariable, job)
	if err == nil {
		s.program, err = startProgram(cmd)
	}
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fscanln(s.out, &s.grpc, &s.url); err != nil {
		return nil, fmt.Errorf("starting the server: %w", errors.Join(err, s.close()))
	}
	return s, nil
}

// feed is a chain whose newest block has an entry that no header proves yet.
type feed struct{ *simulated }

func newFeed() feed {
	f := feed{newSimulated()}
	f.release()
	return f
}

// release makes the block that proves the waiting entry, and that holds the next.
func (f feed) release() { f.Publish("bench/feed", benchValue) }

func (f feed) job() serverJob {
	return serverJob{Nodes: f.reader.Nodes, Trust: f.reader.Trust, Height: f.Height() - 1}
}

// rawCodec leaves messages as bytes, so that the subscribers and the floor take little of the CPU.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(message any) (_ mem.BufferSlice, err error) {
	encoded, ok := message.([]byte)
	if !ok {
		encoded, err = message.(*serverv1.SubscribeRequest).Marshal()
	}
	return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
}

func (rawCodec) Unmarshal(data mem.BufferSlice, into any) error {
	*into.(*[]byte) = data.Materialize()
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
		stream, err := serverv1.NewSubscriptionsClient(conn).Subscribe(ctx, request, grpc.ForceCodecV2(rawCodec{}))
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
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/v1/subscribe?prefix=bench/", nil)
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

// collect returns each subscriber's delay in receiving one block, and what all received.
func collect(sent time.Time, receipts <-chan receipt) (delays []time.Duration, last receipt, err error) {
	for i := range fanoutSubscribers {
		r := <-receipts
		if r.err != nil {
			return nil, last, r.err
		}
		if i > 0 && (!slices.Equal(r.entry, last.entry) || !slices.Equal(r.checkpoint, last.checkpoint)) {
			return nil, last, errors.New("two subscribers received different messages")
		}
		delays, last = append(delays, r.at.Sub(sent)), r
	}
	var message serverv1.SubscribeResponse
	if err := message.Unmarshal(last.entry); err != nil || message.GetEntry() == nil {
		return nil, last, fmt.Errorf("subscribers received %x, which is no entry", last.entry)
	}
	return delays, last, nil
}

func measureFanout(ctx context.Context, r *report) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var (
		servers   [2]*fanoutServer // ours, then the floor
		audiences [2]<-chan receipt
		delays    [2][]time.Duration
		spreads   [2][]time.Duration // from the round's first receipt, which leaves out ingest
		err       error
	)
	chain := newFeed()
	defer chain.close()
	for i, job := range []serverJob{chain.job(), {}} {
		if servers[i], err = startFanoutServer(ctx, job); err != nil {
			return err
		}
		defer servers[i].close()
		if audiences[i], err = servers[i].audience(ctx); err != nil {
			return err
		}
	}
	for round := range fanoutWarmRounds + fanoutRounds {
		var received receipt // from ours, for the floor to repeat
		for i, server := range servers {
			runtime.GC()                      // of the subscribers, which would otherwise fall in either side's round by chance
			time.Sleep(50 * time.Millisecond) // for the acknowledgements of the last broadcast
			sent := time.Now()
			if i == 0 {
				chain.release()
			} else if began, err := server.ask(fmt.Sprintf("%x %x", received.entry, received.checkpoint)); err != nil {
				return err
			} else {
				sent = time.Unix(0, began)
			}
			var measured []time.Duration
			if measured, received, err = collect(sent, audiences[i]); err != nil {
				return err
			}
			if round >= fanoutWarmRounds {
				first := slices.Min(measured)
				for _, delay := range measured {
					delays[i], spreads[i] = append(delays[i], delay), append(spreads[i], delay-first)
				}
			}
		}
	}
	p99 := func(samples []time.Duration) time.Duration {
		slices.Sort(samples)
		return samples[len(samples)*99/100]
	}
	ours, floor := p99(delays[0]), p99(delays[1])
	r.add("fanout_p99_over_floor", ratio(ours, floor), atMost(2))
	r.add("fanout_spread_over_floor", ratio(p99(spreads[0]), p99(spreads[1])), noTarget)
	r.add("fanout_p99_ms", cost{time: ours}.milliseconds(), noTarget)
	r.add("fanout_floor_p99_ms", cost{time: floor}.milliseconds(), noTarget)
	return nil
}

// idleKiB returns what each subscriber, on a connection of its own, adds to a server's memory.
func idleKiB(ctx context.Context, subscribe func(context.Context, *fanoutServer) error) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	chain := newFeed()
	defer chain.close()
	s, err := startFanoutServer(ctx, chain.job())
	if err != nil {
		return 0, err
	}
	defer s.close()
	before, err := s.ask("memory")
	for i := 0; i < idleSubscribers && err == nil; i++ {
		err = subscribe(ctx, s)
	}
	if err != nil {
		return 0, err
	}
	chain.release() // so that their stacks and buffers have been used
	if _, err := awaitArchive(ctx, s.url, chain.Height()-1); err != nil {
		return 0, err
	}
	time.Sleep(time.Second)
	after, err := s.ask("memory")
	return float64(after-before) / 1024 / idleSubscribers, err
}
