// Package feed gets what each journal entry flushed from a stream server's
// subscription, and checks it against that entry. The caller verifies the journal and
// asks for its entries in order, so a server never decides what exists.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Refusal says that every server refuses the request itself, so retrying is of no use.
type Refusal struct{ reasons []string }

func (r *Refusal) Error() string { return strings.Join(r.reasons, "; ") }

// Options configure a feed.
type Options struct {
	Pool     *source.Pool
	Filters  []filter.Filter
	Matcher  *filter.Matcher // of the filters
	Patience time.Duration   // how long a server has for a message that is due
	Logger   *slog.Logger
}

// flushReader gives what one server says that a flush holds, once that is checked.
type flushReader interface {
	readLeaves(Flush) ([]types.JournalLeaf, error)
	readCell(Flush, types.JournalLeaf) (*types.StreamCell, error)
}

// Feed stays with one server for as long as that works.
type Feed struct {
	Options
	servers []*source.Endpoint
	filters []filter.Filter // without kinds and clauses
	names   journal.Names
	conn    *conn
	next    uint64 // the journal sequence that conn sends next
	blocks  blockPage
}

// New returns a feed, or nil if the pool has no stream server.
func New(options Options) *Feed {
	f := &Feed{Options: options, servers: source.Of[*source.Server](options.Pool)}
	if len(f.servers) == 0 {
		return nil
	}
	f.names = journal.NewNames(options.Matcher.Streams(), options.Matcher.Prefixes())
	for _, full := range options.Filters { // nothing could prove that a withheld value failed a clause
		f.filters = append(f.filters, filter.Filter{Streams: full.Streams, Prefixes: full.Prefixes})
	}
	return f
}

// Close ends the subscription.
func (f *Feed) Close() {
	if f.conn != nil {
		f.conn.close()
		f.conn = nil
	}
}

// Check asks the servers once whether they take the filters, so that a refusal comes
// before any long work. An outage is no error.
func (f *Feed) Check(ctx context.Context) error {
	_, err := f.round(ctx, 0, func(context.Context, *source.Endpoint) error { return nil })
	if errors.Is(err, pool.ErrUnavailable) {
		f.Logger.Warn("no stream server takes the subscription yet", "error", err)
		return nil
	}
	return err
}

// Read passes deliver the verified cell of each stream that the flush changed and a
// filter names, in order of ID. When it changes servers it starts the flush again. It
// outlasts any outage. If no server has the flush, the error is a [*walk.Gap] in the journal.
func (f *Feed) Read(ctx context.Context, flush Flush, deliver func(id string, cell *types.StreamCell) error) error {
	read := func(ctx context.Context, e *source.Endpoint) (err error) {
		var from flushReader = f.conn
		if f.conn == nil {
			if from, err = f.blocks.reader(ctx, e, flush.Sequence); err != nil {
				return err
			}
		} else {
			defer f.conn.bind(ctx)()
		}
		leaves, err := from.readLeaves(flush)
		if err != nil {
			return err
		}
		for _, leaf := range leaves {
			if f.Matcher.Names(leaf.ID) == 0 {
				continue
			}
			cell, err := from.readCell(flush, leaf)
			if err != nil {
				return err
			}
			if err := deliver(leaf.ID, cell); err != nil {
				return pool.Fatal(err)
			}
		}
		f.next++
		return nil
	}
	last, warned := uint64(math.MaxUint64), time.Now()
	err := pool.Seek(ctx, pool.Forever, func() error {
		gapEnd, err := f.round(ctx, flush.Sequence, read)
		last = min(last, gapEnd)
		if errors.Is(err, pool.ErrUnavailable) && time.Since(warned) > f.Patience {
			warned = time.Now()
			f.Logger.Warn("still waiting for a stream server", "height", flush.Height, "error", err)
		}
		return err
	})
	if denial, ok := errors.AsType[*pool.Denial](err); ok {
		return &walk.Gap{First: flush.Sequence, Last: last, Reasons: denial.Reasons}
	}
	return err
}

// round runs read on the server in use, and failing that on each in turn. By then f.conn
// is at the journal sequence, or nil if the server takes no subscription that far back.
// It also returns where the shortest of the gaps that servers announced ends.
func (f *Feed) round(ctx context.Context, sequence uint64, read pool.Op[source.Source]) (gapEnd uint64, err error) {
	if f.conn != nil && (f.next != sequence || f.conn.endpoint.Banned()) {
		f.Close()
	}
	current := f.blocks.holder(sequence)
	if f.conn != nil {
		current = f.conn.endpoint
	}
	gapEnd, refusals := math.MaxUint64, map[*source.Endpoint]bool{}
	err = f.Pool.Among(ctx, f.servers, current, func(ctx context.Context, e *source.Endpoint) (err error) {
		if f.conn != nil && f.conn.endpoint != e {
			f.Close()
		}
		if f.conn == nil && f.blocks.holder(sequence) != e {
			request := sse.Request{Filters: f.filters, Prove: true, Partial: true, FromJournalSequence: sequence}
			f.conn, err = dial(ctx, e, request, f.names, f.Patience)
			f.next = sequence
		}
		switch problem, refused := errors.AsType[*sse.Problem](err); {
		case refused && problem.Code == sse.CodeInvalidArgument:
			refusals[e] = true
			return pool.Behindf("%v", problem) // it has not said that it lacks anything
		case err == nil, refused && problem.Code == sse.CodeOutOfRange:
			err = read(ctx, e)
		}
		if gap, ok := errors.AsType[announced](err); ok {
			// Behind a balancer another machine may have it, and a request for blocks is repeated until one does.
			if f.conn != nil {
				f.Close()
				err = read(ctx, e)
			}
			if _, confirmed := errors.AsType[announced](err); confirmed {
				gapEnd, err = min(gapEnd, gap.LastJournalSequence), pool.Missingf("%v", gap)
			}
		}
		if err != nil {
			f.Close()
			f.blocks = blockPage{}
		}
		return err
	})
	if unavailable, ok := errors.AsType[*pool.Unavailable](err); ok && len(refusals) == unavailable.Sources() {
		return gapEnd, &Refusal{unavailable.Reasons}
	}
	return gapEnd, err
}
