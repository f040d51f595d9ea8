package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	publicBlockTime = 2 * time.Second
	loadedBlocks    = 6
	oldBlocks       = 100
	liveStream      = "live/feed"
	bulkStream      = "bulk/feed"
	memoryCapMiB    = 1024
	maxLate         = 3
)

// publicSuite puts a server with the default settings, in a process of its own, under each
// load in turn. A follower and a subscriber share the load's address.
func publicSuite(ctx context.Context, r *report) error {
	chain := newSimulated()
	defer chain.close()
	for range oldBlocks {
		chain.Publish(bulkStream, strings.Repeat("v", 60_000))
	}
	chain.Publish(liveStream, "first")
	var lost, late, lag, peak float64
	for _, load := range publicLoads {
		got, err := underLoad(ctx, chain, load)
		if err != nil {
			return fmt.Errorf("%s: %w", load.name, err)
		}
		r.add("public_"+load.name+"_peak_mib", got.peakMiB, atMost(memoryCapMiB))
		r.add("public_"+load.name+"_blocks_late", float64(max(got.late, got.lag)), atMost(maxLate))
		lost, late, lag, peak = lost+float64(got.lost), max(late, float64(got.late)), max(lag, float64(got.lag)), max(peak, got.peakMiB)
	}
	r.add("public_peak_mib", peak, atMost(memoryCapMiB))
	r.add("public_ingest_lag_blocks", lag, atMost(maxLate))
	r.add("public_reader_late_blocks", late, atMost(maxLate))
	r.add("public_entries_missed", lost, atMost(0))
	return nil
}

// endurance is how a server did. Lateness counts from the block that makes an entry provable.
type endurance struct {
	peakMiB         float64
	lag, late, lost int64
}

func underLoad(ctx context.Context, chain *simulated, load publicLoad) (got endurance, err error) {
	job := serverJob{Nodes: chain.reader.Nodes, Trust: chain.reader.Trust, Height: chain.Advance(1) - 1, Public: true}
	process, err := selfWithJob(ctx, serverJobVariable, job)
	if err != nil {
		return got, err
	}
	server, err := startProgram(process)
	if err != nil {
		return got, err
	}
	defer func() { err = errors.Join(err, server.close()) }()
	var at victim
	if _, err := fmt.Fscanln(server.out, &at.grpc, &at.url); err != nil {
		return got, err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	config := chain.reader
	config.Nodes, config.Servers = nil, []string{at.url}
	reader, err := client.Dial(ctx, config)
	if err != nil {
		return got, err
	}
	defer reader.Close()
	latest, err := reader.Latest(ctx, liveStream)
	if err != nil {
		return got, err
	}

	var tip atomic.Int64 // which a long block would keep the chain from telling
	tip.Store(chain.Height())
	at.height = tip.Load() + 1
	matches := reader.Subscribe(ctx, []filter.Filter{{Prefixes: []string{"live/"}}}, client.StartAt(at.height))
	readers := []*punctuality{{next: latest.Sequence + 1}, {next: latest.Sequence + 1}}
	running.Go(func() { readers[0].measure(&tip, reader.Since(ctx, latest.Cursor())) })
	running.Go(func() {
		readers[1].measure(&tip, func(yield func(client.Entry, error) bool) {
			matches(func(match client.Match, err error) bool { return yield(match.Entry, err) })
		})
	})
	var served atomic.Int64
	for i := range load.clients {
		running.Go(func() {
			for ctx.Err() == nil {
				if load.visit(ctx, at, i) == nil {
					served.Add(1)
				}
			}
		})
	}

	for i := range loadedBlocks + 1 + maxLate {
		if i >= loadedBlocks {
			chain.Advance(1)
		} else if i == 0 && load.emptyValues > 0 {
			chain.Block(func(ctx sdk.Context) { err = publishEmpty(ctx, chain, load.emptyValues) })
		}
		if i < loadedBlocks {
			chain.Publish(liveStream, benchValue)
		}
		tip.Store(chain.Height())
		time.Sleep(publicBlockTime)
		var status serverv1.StatusResponse
		if err := errors.Join(err, archiveStatus(at.url, &status)); err != nil {
			return got, err
		}
		got.lag = max(got.lag, tip.Load()-1-status.ArchiveHeight)
	}
	// What is only late is not missed, and a huge block counts until much of it has been sent.
	for giveUp := time.Now().Add(5 * time.Minute); time.Now().Before(giveUp) && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if min(readers[0].inOrder.Load(), readers[1].inOrder.Load()) == loadedBlocks && (load.emptyValues == 0 || served.Load() > 0) {
			break
		}
	}
	resident, err := peakResident(process.Process.Pid)
	stop()
	running.Wait()
	if got.peakMiB = float64(resident) / (1 << 20); served.Load() == 0 {
		return got, errors.New("the load never reached the server")
	}
	for _, p := range readers {
		got.late, got.lost = max(got.late, p.late), got.lost+loadedBlocks-p.inOrder.Load()
	}
	return got, err
}

// punctuality counts the entries that came in order, and how late the latest was.
type punctuality struct {
	next    uint64
	inOrder atomic.Int64
	late    int64
}

func (p *punctuality) measure(tip *atomic.Int64, entries iter.Seq2[client.Entry, error]) {
	for entry, err := range entries {
		if err != nil || entry.Sequence != p.next {
			return
		}
		p.next, p.late = p.next+1, max(p.late, tip.Load()-1-entry.Height)
		p.inOrder.Add(1)
	}
}
