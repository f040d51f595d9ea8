// Command bench is vstream's side of the listeners suite of scripts/bench, which cannot
// import the server's parts. The engine, its HTTP handler and the Go consumer run in
// one process, joined by loopback TCP, on SQLite.
//
// Each line on standard input is a trial, and is answered with its time in nanoseconds:
//
//	drain N              acknowledge a backlog of N entries
//	ingest N ATTACHED    commit blocks beside N listeners that match nothing, with
//	                     subscribers if ATTACHED is 1
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listenerrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

const (
	token        = "a-token-for-the-benchmark"
	blockEntries = 100
	ingestBlocks = 1000 // enough to span several sweeps
)

var (
	dir     = flag.String("dir", "", "keep the archives in this `folder`")
	profile = flag.String("cpuprofile", "", "write a CPU profile to `file`")
	value   = bytes.Repeat([]byte("v"), 100)
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "listeners bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if *dir == "" {
		return errors.New("give -dir, as in: echo drain 10000 | bench -dir data")
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	backlogs := map[int]*server{}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		var n, attached int
		var took time.Duration
		_, err := fmt.Sscanf(lines.Text(), "drain %d", &n)
		if err == nil {
			if backlogs[n] == nil {
				if backlogs[n], err = withBacklog(ctx, n); err != nil {
					return err
				}
				defer backlogs[n].close()
			}
			took, err = backlogs[n].drain(ctx, n)
		} else if _, err = fmt.Sscanf(lines.Text(), "ingest %d %d", &n, &attached); err == nil {
			took, err = ingest(ctx, n, attached == 1)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", lines.Text(), err)
		}
		fmt.Println(took.Nanoseconds())
	}
	return lines.Err()
}

type server struct {
	*listener.Client
	archive *archive.Archive
	close   func()
}

func start(ctx context.Context) (*server, error) {
	folder, err := os.MkdirTemp(*dir, "archive")
	if err != nil {
		return nil, err
	}
	a, err := archive.Open(ctx, filepath.Join(folder, "archive.db"), slog.Default())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	engine := listeners.New(a, listeners.Config{Logger: slog.Default()})
	var running sync.WaitGroup
	running.Go(func() { engine.Run(ctx) })
	web := httptest.NewServer(listenerrpc.NewHandler(ctx, engine, listenerrpc.Config{Token: token, MaxConnections: 1024, Logger: slog.Default()}))
	s := &server{archive: a, close: func() {
		cancel()
		web.Close()
		running.Wait()
		_ = errors.Join(a.Close(), os.RemoveAll(folder)) // The caller removes the whole folder.
	}}
	s.Client, err = listener.New(listener.Config{Servers: []string{web.URL}, Token: token})
	return s, err
}

func (s *server) add(ctx context.Context, block *archive.Block) error {
	return s.archive.Update(ctx, func(tx *archive.Tx) error { return tx.AddBlocks(block) })
}

func withBacklog(ctx context.Context, entries int) (*server, error) {
	s, err := start(ctx)
	var maker blocktest.Maker
	flush := slices.Repeat(blocktest.Flush{{ID: "bench/backlog", Value: value}}, blockEntries)
	for height := 1; height <= entries/blockEntries && err == nil; height++ {
		err = s.add(ctx, maker.Block(int64(height), flush))
	}
	return s, err
}

// drain times a new listener from its creation to the answer to its last ack.
func (s *server) drain(ctx context.Context, entries int) (took time.Duration, err error) {
	runtime.GC()
	began := time.Now()
	if _, err := s.Create(ctx, listener.Definition{Name: "drain", Filters: []filter.Filter{{Prefixes: []string{"bench/"}}}}); err != nil {
		return 0, err
	}
	var last uint64
	for batch, err := range s.Consume(ctx, "drain") {
		if err != nil {
			return 0, err
		}
		for _, entry := range batch.Entries {
			if last++; entry.Sequence != last || len(entry.Value) != len(value) || len(batch.Entries) != 100 {
				return 0, fmt.Errorf("entry %d came in place of %d, in a batch of %d", entry.Sequence, last, len(batch.Entries))
			}
		}
		if err := batch.Ack(ctx); err != nil {
			return 0, err
		}
		if last == uint64(entries) {
			took = time.Since(began)
			break
		}
	}
	info, err := s.Delete(ctx, "drain")
	if err == nil && info.Status.Lag != 0 {
		err = fmt.Errorf("the listener is %d blocks behind", info.Status.Lag)
	}
	return took, err
}

// ingest times the commits of blocks, one at a time, that each change 100 streams.
func ingest(ctx context.Context, idle int, attached bool) (time.Duration, error) {
	var consumers sync.WaitGroup
	defer consumers.Wait()
	s, err := start(ctx)
	if err != nil {
		return 0, err
	}
	defer s.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i := range idle {
		name := fmt.Sprint("idle", i)
		if _, err := s.Create(ctx, listener.Definition{Name: name, Filters: []filter.Filter{{Prefixes: []string{name + "/"}}}}); err != nil {
			return 0, err
		}
		if attached {
			consumers.Go(func() {
				for _, err := range s.Consume(ctx, name) {
					if ctx.Err() == nil {
						slog.Error("an idle consumer got a batch, or ended", "listener", name, "error", err)
					}
				}
			})
		}
	}
	if err := s.awaitAll(ctx, func(status listener.Status) bool { return !attached || status.Subscribers == 1 }); err != nil {
		return 0, err
	}

	var maker blocktest.Maker
	flush, blocks := make(blocktest.Flush, blockEntries), make([]*archive.Block, ingestBlocks)
	for i := range flush {
		flush[i] = blocktest.Publication{ID: fmt.Sprint("bench/", i), Value: value}
	}
	for i := range blocks {
		blocks[i] = maker.Block(int64(i+1), flush)
	}
	runtime.GC()
	began := time.Now()
	for _, block := range blocks {
		if err := s.add(ctx, block); err != nil {
			return 0, err
		}
	}
	took := time.Since(began)
	return took, s.awaitAll(ctx, func(status listener.Status) bool { return status.Checkpoint == ingestBlocks })
}

func (s *server) awaitAll(ctx context.Context, condition func(listener.Status) bool) error {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		all := true
		for info, err := range s.List(ctx) {
			if err != nil {
				return err
			}
			all = all && condition(info.Status)
		}
		if all {
			return nil
		}
	}
	return errors.New("the listeners did not catch up")
}
