package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/client/internal/verify"
)

// firstProvableHeight is the lowest at which the SDK gives proofs.
const firstProvableHeight = 2

// headRead asks for the newest state of some streams.
type headRead struct {
	ids       []string
	committed bool  // include the newest block's publications, waiting for their header
	through   int64 // include this block, which must exist
	announced bool  // the sources' heights were just reported, so need not be asked
	patience  time.Duration
}

// readHead proves the streams' cells on the source that is furthest ahead.
func (c *Client) readHead(ctx context.Context, read headRead) (snapshot *Snapshot, err error) {
	var (
		reports sync.Map // *source.Endpoint to source.Report
		wanted  int64    // the lowest height that will do
		waiting bool     // for the header after wanted
	)
	// Each source may raise wanted once, so that a busy stream is not chased for ever.
	consulted := map[*source.Endpoint]bool{}
	survey := func(ctx context.Context, e *source.Endpoint) error {
		report, err := c.watcher.Ask(ctx, e, read.ids)
		if err == nil {
			reports.Store(e, report)
		}
		return err
	}
	prove := func(ctx context.Context, e *source.Endpoint) (err error) {
		if _, asked := reports.Load(e); !asked && !read.announced {
			if err := survey(ctx, e); err != nil {
				return err
			}
		}
		tip, err := c.currentTip(ctx, e)
		if err != nil {
			return err
		}
		if !consulted[e] {
			height, err := c.wantedHeight(ctx, e, tip, read, &reports)
			if err != nil {
				return err
			}
			wanted, consulted[e] = max(wanted, height), true
		}
		if waiting = tip-c.proofLag() < wanted; waiting {
			return source.Missingf("it is at height %d", tip)
		}
		snapshot, err = c.proveAt(ctx, e, tip-c.proofLag(), read.ids)
		return err
	}

	err = source.Retry(ctx, read.patience, func() error {
		waiting = false
		if !read.announced {
			if err := c.pool.Each(ctx, c.pool.Sources(), survey); err != nil {
				return err
			}
		}
		err := c.pool.Do(ctx, prove)
		read.announced = false
		return err
	})
	if waiting && errors.Is(err, ErrUnavailable) {
		return nil, fmt.Errorf("the chain has stopped, or the sources have: block %d can only be verified by header %d, which has not come in %s: %w",
			wanted, wanted+1, read.patience, err)
	}
	return snapshot, err
}

// currentTip returns the source's height, unless that is behind what the client has
// seen: reads never go backward.
func (c *Client) currentTip(ctx context.Context, e *source.Endpoint) (int64, error) {
	seen := c.seen.Load()
	if c.light != nil {
		seen = c.light.Height()
	}
	tip := e.Height()
	if tip >= seen {
		return tip, nil
	}
	// Another read may have moved on since this source last reported.
	if err := source.Ping(ctx, e); err != nil {
		return 0, err
	}
	if tip = e.Height(); tip >= seen {
		return tip, nil
	}
	if c.light != nil {
		if err := c.light.CheckBehind(ctx, e, tip); err != nil && !errors.Is(err, source.ErrMissing) {
			return 0, err
		}
	}
	return 0, source.Missingf("it is at height %d, behind the trusted height %d", tip, seen)
}

// wantedHeight returns the lowest height whose state satisfies the read, going by all
// the reports, since this source's may hide a change. It checks the source's claim
// before making the read wait on it, and a false report costs at most two blocks.
func (c *Client) wantedHeight(ctx context.Context, e *source.Endpoint, tip int64, read headRead, reports *sync.Map) (int64, error) {
	wanted := max(read.through, firstProvableHeight)
	for _, stored := range reports.Range {
		report := stored.(source.Report)
		for _, change := range report.Changes {
			if read.committed && change.Height >= tip && change.Height <= min(report.Height, tip+1) {
				wanted = max(wanted, change.Height)
			}
		}
	}
	if c.light != nil && tip <= wanted {
		if _, err := c.light.Header(ctx, e, tip); err != nil {
			return 0, err
		}
	}
	reached := func(other *source.Endpoint) bool { return other.Healthy() && other.Height() >= read.through }
	if read.through > tip && !slices.ContainsFunc(c.pool.Sources(), reached) {
		return 0, source.Fatal(badRequestf("height %d is in the future: the chain is at height %d", read.through, tip))
	}
	return wanted, nil
}

// proveAt reads the streams at a height from one source, and verifies them.
func (c *Client) proveAt(ctx context.Context, e *source.Endpoint, height int64, ids []string) (*Snapshot, error) {
	// The proofs come first, since a node may keep only a few versions.
	asked := time.Now()
	proofs, err := e.Prove(ctx, height, ids)
	e.Took(time.Since(asked))
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{Height: height, chainID: c.ChainID(), streams: make(map[string]provedCell, len(ids))}
	if c.light != nil {
		if snapshot.Header, err = c.light.Header(ctx, e, height+1); err != nil {
			return nil, err
		}
	}
	for i, id := range ids {
		if c.light != nil {
			if err := verify.Proof(snapshot.Header.AppHash, id, proofs[i]); err != nil {
				return nil, err
			}
		}
		cell, err := source.DecodeCell(id, proofs[i].Value)
		if err != nil {
			return nil, err
		}
		snapshot.streams[id] = provedCell{cell, proofs[i]}
	}
	for seen := c.seen.Load(); c.light == nil && seen < height && !c.seen.CompareAndSwap(seen, height); {
		seen = c.seen.Load()
	}
	return snapshot, nil
}

// provePast tries once to prove a stream at an old height, which takes a source that
// has that version and a trusted header below it. It returns nil if it cannot.
func (c *Client) provePast(ctx context.Context, id string, height int64) (snapshot *Snapshot) {
	if height < firstProvableHeight || c.light != nil && height+1 < c.config.Trust.Height {
		return nil
	}
	_ = c.pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) (err error) { // the caller has another way
		snapshot, err = c.proveAt(ctx, e, height, []string{id})
		return err
	})
	return snapshot
}
