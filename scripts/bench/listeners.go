package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	listenerBacklog = 50_000
	idleListeners   = 1000
)

// listenersSuite measures durable listeners beside NATS JetStream. Each side is a program
// that holds its server and its client, and runs a trial for each line that it is sent.
func listenersSuite(ctx context.Context, r *report) (err error) {
	dir, err := os.MkdirTemp("", "vstream-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ours, err := startTrials(ctx, dir, "x/vstream/server/internal/listeners/bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ours.close()) }()
	theirs, err := startTrials(ctx, dir, "scripts/bench/jetstream", "-entries", strconv.Itoa(listenerBacklog))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, theirs.close()) }()

	drains, err := fastest(ctx, 10, ours.trial("drain", listenerBacklog), theirs.trial("fetch"), theirs.trial("push"))
	if err != nil {
		return err
	}
	r.add("listener_over_jetstream", ratio(min(drains[1].time, drains[2].time), drains[0].time), atLeast(1))
	for i, name := range []string{"listener", "listener_jetstream_fetch", "listener_jetstream_push"} {
		r.add(name+"_entries_per_second", listenerBacklog/drains[i].time.Seconds(), noTarget)
	}
	floor, err := fastest(ctx, 10, func() (cost, error) { return syncTrial(dir, listenerBacklog/100) })
	if err != nil {
		return err
	}
	r.add("listener_sync_floor_entries_per_second", listenerBacklog/floor[0].time.Seconds(), noTarget)

	// Ten short drains stand against one long, so that both have the same chance to meet load.
	short := ours.trial("drain", listenerBacklog/10)
	growth, err := fastest(ctx, 10, ours.trial("drain", listenerBacklog), func() (total cost, err error) {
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

	ingests, err := fastest(ctx, 3, ours.trial("ingest", 0, 0), ours.trial("ingest", idleListeners, 0), ours.trial("ingest", idleListeners, 1))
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

// trialProgram answers each line with the nanoseconds that its trial took.
type trialProgram struct {
	process *exec.Cmd
	in      io.WriteCloser
	out     *bufio.Reader
}

// startTrials builds the program in a folder of the repository, and starts it.
func startTrials(ctx context.Context, dir, source string, args ...string) (*trialProgram, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the repository: %w", err)
	}
	program := filepath.Join(dir, filepath.Base(source))
	build := exec.CommandContext(ctx, "go", "build", "-C", filepath.Join(strings.TrimSpace(string(root)), source), "-o", program)
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building %s: %w: %s", source, err, output)
	}
	p := &trialProgram{process: exec.CommandContext(ctx, program, append(args, "-dir", dir)...)}
	p.process.Stderr = os.Stderr
	if p.in, err = p.process.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := p.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.out = bufio.NewReader(out)
	return p, p.process.Start()
}

func (p *trialProgram) trial(words ...any) trial {
	return func() (cost, error) {
		var nanoseconds int64
		_, err := fmt.Fprintln(p.in, words...)
		if err == nil {
			_, err = fmt.Fscanln(p.out, &nanoseconds)
		}
		if err != nil {
			return cost{}, fmt.Errorf("the trial %v: %w", words, err)
		}
		return cost{time: time.Duration(nanoseconds)}, nil
	}
}

func (p *trialProgram) close() error { return errors.Join(p.in.Close(), p.process.Wait()) }
