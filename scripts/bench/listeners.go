package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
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
	ingestBlocks    = 1000 // enough to span several sweeps
)

// listenersSuite measures durable listeners beside NATS JetStream. Each side has its server
// and its client in one process.
func listenersSuite(ctx context.Context, r *report) error {
	dir, err := os.MkdirTemp("", "vstream-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	err = withDrain(ctx, dir, listenerBacklog, func(long trial) error {
		return withDrain(ctx, dir, listenerBacklog/10, func(short trial) error { return drainSpeed(ctx, r, dir, long, short) })
	})
	return errors.Join(err, idleListeners(ctx, r, dir))
}

func drainSpeed(ctx context.Context, r *report, dir string, long, short trial) (err error) {
	jetstream, err := build(ctx, dir, "scripts/bench/jetstream", "build")
	if err != nil {
		return err
	}
	theirs, err := startProgram(exec.CommandContext(ctx, jetstream, "-entries", strconv.Itoa(listenerBacklog), "-dir", dir))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, theirs.close()) }()
	drainBy := func(way string) trial {
		return func() (cost, error) {
			nanoseconds, err := theirs.ask(way)
			return cost{time: time.Duration(nanoseconds)}, err
		}
	}

	drains, err := fastest(ctx, 10, long, drainBy("fetch"), drainBy("push"))
	if err != nil {
		return err
	}
	r.add("listener_over_jetstream", ratio(min(drains[1].time, drains[2].time), drains[0].time), atLeast(1))
	for i, name := range []string{"listener", "listener_jetstream_fetch", "listener_jetstream_push"} {
		r.add(name+"_entries_per_second", listenerBacklog/drains[i].time.Seconds(), noTarget)
	}
	floor, err := fastest(ctx, 10, func() (cost, error) { return syncTrial(dir, listenerBacklog/listenerBatch) })
	if err != nil {
		return err
	}
	r.add("listener_sync_floor_entries_per_second", listenerBacklog/floor[0].time.Seconds(), noTarget)

	// Ten short drains stand against one long, so that both have the same chance to meet load.
	growth, err := fastest(ctx, 10, long, func() (total cost, err error) {
		for i := 0; i < 10 && err == nil; i++ {
			var c cost
			c, err = short()
			total.time += c.time
		}
		return cost{time: total.time / 10}, err
	})
	if err != nil {
		return err
	}
	r.add("listener_growth_10x", ratio(growth[0].time, growth[1].time), atMost(12))
	return nil
}

// withDrain calls use with a trial that drains so many entries from a stream server.
func withDrain(ctx context.Context, dir string, entries int, use func(trial) error) error {
	const token = "a-token-for-the-benchmark"
	tokenFile := filepath.Join(dir, "token")
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return err
	}
	chain := newSimulated()
	defer chain.close()
	for range entries / listenerBatch {
		chain.Publish("bench/backlog", benchValue, slices.Repeat([]string{benchValue}, listenerBatch-1)...)
	}
	return withArchive(ctx, chain.reader, chain.Advance(1)-1, func(s *server.Server) error {
		c, err := listener.New(listener.Config{Servers: []string{s.URL()}, Token: token})
		if err != nil {
			return err
		}
		return use(func() (cost, error) { return drain(ctx, c, uint64(entries)) })
	}, func(c *server.Config) { c.Listeners.TokenFile = tokenFile })
}

// drain times a new listener from its creation to the answer to its last ack.
func drain(ctx context.Context, c *listener.Client, entries uint64) (took cost, err error) {
	runtime.GC()
	began := time.Now()
	if _, err := c.Create(ctx, listener.Definition{Name: "drain", Filters: []filter.Filter{{Prefixes: []string{"bench/"}}}}); err != nil {
		return took, err
	}
	var last uint64
	for batch, err := range c.Consume(ctx, "drain") {
		if err != nil {
			return took, err
		}
		for _, entry := range batch.Entries {
			if last++; entry.Sequence != last || len(entry.Value) != len(benchValue) || len(batch.Entries) != listenerBatch {
				return took, fmt.Errorf("entry %d came in place of %d, in a batch of %d", entry.Sequence, last, len(batch.Entries))
			}
		}
		if err := batch.Ack(ctx); err != nil {
			return took, err
		}
		if last == entries {
			took.time = time.Since(began)
			break
		}
	}
	info, err := c.Delete(ctx, "drain")
	return took, errors.Join(err, expectCount("blocks that the listener is behind", int(info.Status.Lag), 0))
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
