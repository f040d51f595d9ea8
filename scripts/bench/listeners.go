package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

const (
	listenerBacklog = 50_000
	listenerBatch   = 100
	listenerWindow  = 8
	listenerRounds  = 7
	ingestBlocks    = 1000 // enough to span several sweeps
)

// listenerValues have 100 bytes each. JSON needs escapes on the wire, and binary base64.
var listenerValues = []struct{ kind, value string }{
	{"text", benchValue},
	{"json", `{"pair":"ATOM/USD","side":"buy","price":"12.3456","amount":"1000.00","order":12345678,"maker":false}`},
	{"binary", strings.Repeat("\x0a\xff\x00\x9c\x41", 20)},
}

// listenersSuite measures durable listeners beside NATS JetStream. Each side has its server
// and its client in one process.
func listenersSuite(ctx context.Context, r *report) error {
	dir, err := os.MkdirTemp("", "vstream-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return errors.Join(againstJetStream(ctx, r, dir), drainGrowth(ctx, r, dir), parallelConsumers(ctx, r, dir), idleListeners(ctx, r, dir))
}

func againstJetStream(ctx context.Context, r *report, dir string) error {
	jetstream, err := build(ctx, dir, "scripts/bench/jetstream", "build")
	if err != nil {
		return err
	}
	least := math.Inf(1)
	for _, v := range listenerValues {
		theirs, err := startProgram(exec.CommandContext(ctx, jetstream,
			"-entries", strconv.Itoa(listenerBacklog), "-dir", filepath.Join(dir, v.kind), "-value", hex.EncodeToString([]byte(v.value))))
		if err != nil {
			return err
		}
		err = withDrains(ctx, dir, listenerBacklog, v.value, func(drain func(window int) trial) error {
			for _, window := range []int{listenerWindow, 1} {
				ours, waiting, best, err := drainBoth(ctx, drain(window), theirs, window)
				if err != nil {
					return err
				}
				suffix, goal := "_"+v.kind+"_window_1", noTarget
				if window > 1 {
					suffix, goal, least = "_"+v.kind, atLeast(1), min(least, ratio(best, ours))
					r.add("listener_over_jetstream"+suffix+"_with_waiting_acks", ratio(waiting, ours), noTarget)
				}
				r.add("listener_over_jetstream"+suffix, ratio(best, ours), goal)
				r.add("listener"+suffix+"_entries_per_second", listenerBacklog/ours.Seconds(), noTarget)
				r.add("listener_jetstream"+suffix+"_entries_per_second", listenerBacklog/best.Seconds(), noTarget)
			}
			return nil
		})
		if err = errors.Join(err, theirs.close()); err != nil {
			return err
		}
	}
	r.add("listener_over_jetstream", least, atLeast(1))
	floor, err := fastest(ctx, listenerRounds, func() (cost, error) { return syncTrial(dir, listenerBacklog/listenerBatch) })
	if err == nil {
		r.add("listener_sync_floor_entries_per_second", listenerBacklog/floor[0].time.Seconds(), noTarget)
	}
	return err
}

// drainBoth returns the time of our drain, and two of JetStream's: the best with a client that
// waits for each ack's confirmation, and the best of all.
func drainBoth(ctx context.Context, drain trial, jetstream *program, window int) (ours, waiting, best time.Duration, err error) {
	trials := []trial{drain}
	for _, way := range []string{"fetch", "push", "ahead"} {
		trials = append(trials, func() (cost, error) {
			nanoseconds, err := jetstream.ask(fmt.Sprint(way, " ", window))
			return cost{time: time.Duration(nanoseconds)}, err
		})
	}
	costs, err := fastest(ctx, listenerRounds, trials...)
	if err != nil {
		return 0, 0, 0, err
	}
	waiting = min(costs[1].time, costs[2].time)
	return costs[0].time, waiting, min(waiting, costs[3].time), nil
}

func drainGrowth(ctx context.Context, r *report, dir string) error {
	return withDrains(ctx, dir, listenerBacklog, benchValue, func(long func(int) trial) error {
		return withDrains(ctx, dir, listenerBacklog/10, benchValue, func(short func(int) trial) error {
			// Ten short drains stand against one long, so that both have the same chance to meet load.
			growth, err := fastest(ctx, listenerRounds, long(1), func() (total cost, err error) {
				for i := 0; i < 10 && err == nil; i++ {
					var c cost
					c, err = short(1)()
					total.time += c.time
				}
				return cost{time: total.time / 10}, err
			})
			if err == nil {
				r.add("listener_growth_10x", ratio(growth[0].time, growth[1].time), atMost(12))
			}
			return err
		})
	})
}

// withListeners calls use with a client of a stream server that has archived a chain.
func withListeners(ctx context.Context, dir string, chain *simulated, use func(*listener.Client) error) error {
	const token = "a-token-for-the-benchmark"
	tokenFile := filepath.Join(dir, "token")
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return err
	}
	return withArchive(ctx, chain.reader, chain.Advance(1)-1, func(s *server.Server) error {
		c, err := listener.New(listener.Config{Servers: []string{s.URL()}, Token: token})
		if err != nil {
			return err
		}
		return use(c)
	}, func(c *server.Config) { c.Listeners.TokenFile = tokenFile })
}

// withDrains calls use with trials that drain so many entries from a stream server.
func withDrains(ctx context.Context, dir string, entries int, value string, use func(drain func(window int) trial) error) error {
	chain := newSimulated()
	defer chain.close()
	for range entries / listenerBatch {
		chain.Publish("bench/backlog", value, slices.Repeat([]string{value}, listenerBatch-1)...)
	}
	return withListeners(ctx, dir, chain, func(c *listener.Client) error {
		return use(func(window int) trial {
			return func() (cost, error) {
				return timeListener(ctx, c, listener.Options{Window: window}, func() error { return drain(ctx, c, uint64(entries), value) })
			}
		})
	})
}

const benchListener = "drain"

// timeListener times a new listener from its creation until it is consumed.
func timeListener(ctx context.Context, c *listener.Client, options listener.Options, consume func() error) (cost, error) {
	took, err := timed(func() error {
		_, err := c.Create(ctx, listener.Definition{Name: benchListener, Filters: []filter.Filter{{Prefixes: []string{"bench/"}}}, Options: options})
		if err != nil {
			return err
		}
		return consume()
	})
	if err != nil {
		return took, err
	}
	info, err := c.Delete(ctx, benchListener)
	return took, errors.Join(err, expectCount("blocks that the listener is behind", int(info.Status.Lag), 0),
		expectCount("redeliveries", int(info.Status.Redeliveries), 0))
}

// drain returns once every ack is answered.
func drain(ctx context.Context, c *listener.Client, entries uint64, value string) error {
	var last uint64
	var acks []<-chan error
	for batch, err := range c.Consume(ctx, benchListener) {
		if err != nil {
			return err
		}
		for _, entry := range batch.Entries {
			if last++; entry.Sequence != last || string(entry.Value) != value || len(batch.Entries) != listenerBatch {
				return fmt.Errorf("entry %d came in place of %d, in a batch of %d", entry.Sequence, last, len(batch.Entries))
			}
		}
		if acks = append(acks, batch.AckAsync()); last == entries {
			break
		}
	}
	for _, ack := range acks {
		if err := <-ack; err != nil {
			return err
		}
	}
	return nil
}

var nanosecondsPerOp = regexp.MustCompile(`(\d+) ns/op`)

// idleListeners runs the Go benchmark of the package listeners, which commits to the archive directly.
func idleListeners(ctx context.Context, r *report, dir string) error {
	tests, err := build(ctx, dir, "x/vstream/server/internal/listeners", "test", "-c", "-vet=off")
	if err != nil {
		return err
	}
	ingest := func(name string) trial {
		return func() (cost, error) {
			output, err := exec.CommandContext(ctx, tests, "-test.run=^$", "-test.bench=Ingest/"+name, fmt.Sprintf("-test.benchtime=%dx", ingestBlocks)).CombinedOutput()
			figure := nanosecondsPerOp.FindSubmatch(output)
			if err != nil || figure == nil {
				return cost{}, fmt.Errorf("the benchmark %s failed: %s", name, output)
			}
			perBlock, err := time.ParseDuration(string(figure[1]) + "ns")
			return cost{time: perBlock}, err
		}
	}
	ingests, err := fastest(ctx, 3, ingest("alone"), ingest("idle"), ingest("subscribed"))
	if err != nil {
		return err
	}
	r.add("idle_listeners_slowdown", ratio(max(ingests[1].time, ingests[2].time), ingests[0].time), atMost(1.5))
	r.add("idle_listeners_unattached_slowdown", ratio(ingests[1].time, ingests[0].time), noTarget)
	return nil
}

// syncTrial times the least that durable acks can cost: a page overwritten and synced for each.
func syncTrial(dir string, acks int) (cost, error) {
	file, err := os.CreateTemp(dir, "sync")
	if err != nil {
		return cost{}, err
	}
	defer file.Close()
	page := make([]byte, 4096)
	return timed(func() (err error) {
		for i := 0; i < acks && err == nil; i++ {
			if _, err = file.WriteAt(page, 0); err == nil {
				err = file.Sync()
			}
		}
		return err
	})
}

// build runs a go command that compiles a folder of the repository, and returns the program's path in dir.
func build(ctx context.Context, dir, source string, command ...string) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the repository: %w", err)
	}
	path := filepath.Join(dir, filepath.Base(source)+"-program")
	cmd := exec.CommandContext(ctx, "go", append(command, "-o", path)...)
	cmd.Dir = filepath.Join(strings.TrimSpace(string(root)), source)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w: %s", source, err, output)
	}
	return path, nil
}
