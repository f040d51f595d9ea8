package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// FirstProvableHeight is the lowest at which the SDK gives proofs.
const FirstProvableHeight = 2

// State is some streams as they stood after one block.
type State struct {
	Height  int64
	Header  *cmttypes.LightBlock // the one at Height+1, which proves them; nil if verification is off
	Streams map[string]Proved
}

// Proved is a stream's cell, which is nil if it does not exist, with the proof of that.
type Proved struct {
	Cell  *types.StreamCell
	Proof source.Proof
}

// Cell returns a stream's cell, or nil if the stream does not exist or was not read.
func (s *State) Cell(id string) *types.StreamCell { return s.Streams[id].Cell }

// HeadRead asks for the newest state of some streams.
type HeadRead struct {
	IDs       []string
	Prefixes  []string // and every stream under these, apart from the journal
	Committed bool     // include the newest block's publications, waiting for their header
	Through   int64    // include this block, which must exist
	Announced bool     // the sources' heights were just reported, so need not be asked
	Patience  time.Duration
}

// Head proves the streams' cells on the source that is furthest ahead.
func (r *Reader) Head(ctx context.Context, read HeadRead) (state *State, err error) {
	var (
		reports sync.Map // *source.Endpoint to source.Report
		wanted  int64    // the lowest height that will do
		waiting bool     // for the header after wanted
	)
	// Each source may raise wanted once, so that a busy stream is not chased for ever.
	consulted := map[*source.Endpoint]bool{}
	survey := func(ctx context.Context, e *source.Endpoint) error {
		report, err := r.Watcher.Ask(ctx, e, read.IDs)
		if err == nil {
			reports.Store(e, report)
		}
		return err
	}
	prove := func(ctx context.Context, e *source.Endpoint) (err error) {
		if _, asked := reports.Load(e); !asked && !read.Announced {
			if err := survey(ctx, e); err != nil {
				return err
			}
		}
		tip, err := r.currentTip(ctx, e)
		if err != nil {
			return err
		}
		if !consulted[e] {
			height, err := r.wantedHeight(ctx, e, tip, read, &reports)
			if err != nil {
				return err
			}
			wanted, consulted[e] = max(wanted, height), true
		}
		if waiting = tip-r.ProofLag() < wanted; waiting {
			return pool.Behindf("it is at height %d", tip)
		}
		if state, err = r.proveAt(ctx, e, tip-r.ProofLag(), read); errors.Is(err, verify.ErrFuture) {
			state, err = r.proveByClock(ctx, e, tip, wanted, read, err)
		}
		return err
	}

	err = pool.Retry(ctx, read.Patience, func() error {
		waiting = false
		if !read.Announced {
			if err := r.Pool.Each(ctx, r.Pool.Sources(), survey); err != nil {
				return err
			}
		}
		err := r.Pool.Do(ctx, prove)
		read.Announced = false
		return err
	})
	if waiting && errors.Is(err, pool.ErrUnavailable) {
		return nil, fmt.Errorf("the chain has stopped, or the sources have: block %d can only be verified by header %d, which has not come in %s: %w",
			wanted, wanted+1, read.Patience, err)
	}
	return state, err
}

// currentTip returns the source's height, unless that is behind what the client has
// seen: reads never go backward.
func (r *Reader) currentTip(ctx context.Context, e *source.Endpoint) (int64, error) {
	seen := r.seen.Load()
	if r.Light != nil {
		seen = r.Light.Height()
	}
	tip := e.Height()
	if tip >= seen {
		return tip, nil
	}
	// Another read may have moved on since this source last reported.
	if err := pool.Ping(ctx, e); err != nil {
		return 0, err
	}
	if tip = e.Height(); tip >= seen {
		return tip, nil
	}
	if r.Light != nil {
		if err := r.Light.CheckBehind(ctx, e, tip); err != nil && !errors.Is(err, pool.ErrMissing) {
			return 0, err
		}
	}
	return 0, pool.Behindf("it is at height %d, behind the trusted height %d", tip, seen)
}

// wantedHeight returns the lowest height whose state satisfies the read, going by all
// the reports, since this source's may hide a change. It checks the source's claim
// before making the read wait on it, and a false report costs at most two blocks.
func (r *Reader) wantedHeight(ctx context.Context, e *source.Endpoint, tip int64, read HeadRead, reports *sync.Map) (int64, error) {
	wanted := max(read.Through, FirstProvableHeight)
	for _, stored := range reports.Range {
		report := stored.(source.Report)
		for _, id := range read.IDs {
			if change := report.Changes[id]; read.Committed && change.Height <= min(report.Height, tip+1) {
				wanted = max(wanted, change.Height)
			}
		}
	}
	if read.Committed && r.listsAny(ctx, e, tip, read.Prefixes, func(head types.StreamHead) bool { return head.Height >= tip && !head.Imported }) {
		wanted = max(wanted, tip)
	}
	if r.Light != nil && tip <= wanted {
		if _, err := r.Light.Newest(ctx, e, tip); err != nil {
			return 0, err
		}
	}
	reached := func(other *source.Endpoint) bool { return other.Healthy() && other.Height() >= read.Through }
	if read.Through > tip && !slices.ContainsFunc(r.Pool.Sources(), reached) {
		return 0, pool.Fatal(fmt.Errorf("%w: the chain is at height %d, not yet at %d", ErrFutureHeight, tip, read.Through))
	}
	return wanted, nil
}

// proveByClock reads the newest state whose header this machine's clock allows, if that
// reaches the wanted height. The cause is why the source's tip would not do.
func (r *Reader) proveByClock(ctx context.Context, e *source.Endpoint, tip, wanted int64, read HeadRead, cause error) (*State, error) {
	header, err := r.Light.Newest(ctx, e, tip)
	if err != nil {
		return nil, err
	}
	if header.Height <= wanted {
		return nil, pool.Behindf("%v", cause)
	}
	return r.proveAt(ctx, e, header.Height-1, read)
}

// proveAt reads the streams at a height from one source, and verifies them.
func (r *Reader) proveAt(ctx context.Context, e *source.Endpoint, height int64, read HeadRead) (*State, error) {
	ids := read.IDs
	// The proofs come first, since a node may keep only a few versions.
	asked := time.Now()
	proofs, err := e.Source.Prove(ctx, height, ids)
	e.Took(time.Since(asked))
	if err != nil {
		return nil, err
	}
	state := &State{Height: height, Streams: make(map[string]Proved, len(ids))}
	if r.Light != nil {
		if state.Header, err = r.Light.Header(ctx, e, height+1); err != nil {
			return nil, err
		}
	}
	for i, id := range ids {
		if r.Light != nil {
			if err := verify.Proof(state.Header.AppHash, id, proofs[i]); err != nil {
				return nil, err
			}
		}
		cell, err := source.DecodeCell(id, proofs[i].Value)
		if err != nil {
			return nil, err
		}
		state.Streams[id] = Proved{cell, proofs[i]}
	}
	for _, prefix := range read.Prefixes {
		if err := r.list(ctx, e, state, prefix); err != nil {
			return nil, err
		}
	}
	for seen := r.seen.Load(); r.Light == nil && seen < height && !r.seen.CompareAndSwap(seen, height); {
		seen = r.seen.Load()
	}
	return state, nil
}

// ProvePast tries once to prove a stream at an old height, which takes a source that
// has that version and a trusted header below it. It returns nil if it cannot.
func (r *Reader) ProvePast(ctx context.Context, id string, height int64) (state *State) {
	if height < FirstProvableHeight || r.Light != nil && height+1 < r.Config.Trust.Height {
		return nil
	}
	_ = r.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) (err error) { // the caller has another way
		state, err = r.proveAt(ctx, e, height, HeadRead{IDs: []string{id}})
		return err
	})
	return state
}
