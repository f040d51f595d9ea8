// Package feed gets what each journal entry flushed from a stream server's
// subscription, and checks it against that entry. The caller verifies the journal and
// asks for its entries in order, so a server never decides what exists.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Refusal says that every server refuses the request itself, so retrying is of no use.
type Refusal struct {
	OutOfRange bool // at least one refuses only its start
	reasons    []string
}

func (r *Refusal) Error() string { return strings.Join(r.reasons, "; ") }

// Options configure a feed.
type Options struct {
	Pool     *source.Pool
	Filters  []filter.Filter
	Matcher  *filter.Matcher // of the filters
	Patience time.Duration   // how long a server has for a message that is due
	Logger   *slog.Logger
}

// Feed stays with one server for as long as that works.
type Feed struct {
	Options
	servers []*source.Endpoint
	names   []filter.Filter
	conn    *conn
	next    uint64 // the journal sequence that conn sends next
}

// New returns a feed, or nil if the pool has no stream server.
func New(options Options) *Feed {
	f := &Feed{Options: options, servers: source.Of[*source.Server](options.Pool)}
	if len(f.servers) == 0 {
		return nil
	}
	for _, full := range options.Filters { // nothing could prove that a withheld value failed a clause
		f.names = append(f.names, filter.Filter{Streams: full.Streams, Prefixes: full.Prefixes})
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

// Check asks the servers once whether they would start at a height or a journal
// sequence, so that a refusal comes before any long work. An outage is no error.
func (f *Feed) Check(ctx context.Context, height int64, sequence uint64) error {
	_, err := f.round(ctx, sse.Request{FromHeight: height, FromJournalSequence: sequence}, func() error { return nil })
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
	read := func() error {
		leaves, err := f.conn.readLeaves(flush)
		if err != nil {
			return err
		}
		for _, leaf := range leaves {
			if f.Matcher.Names(leaf.ID) == 0 {
				continue
			}
			cell, err := f.conn.readCell(flush, leaf)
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
	var lacking map[*source.Endpoint]uint64
	warned := time.Now()
	err := pool.Seek(ctx, pool.Forever, 0, func() (err error) {
		lacking, err = f.round(ctx, sse.Request{FromJournalSequence: flush.Sequence}, read)
		if errors.Is(err, pool.ErrUnavailable) && time.Since(warned) > f.Patience {
			warned = time.Now()
			f.Logger.Warn("still waiting for a stream server", "height", flush.Height, "error", err)
		}
		return err
	})
	if denial, ok := errors.AsType[*pool.Denial](err); ok {
		return &walk.Gap{First: flush.Sequence, Last: slices.Min(slices.Collect(maps.Values(lacking))), Reasons: denial.Reasons}
	}
	return err
}

// round runs read on the present connection, and failing that on a new one to each
// server in turn. It also returns where the gaps that servers announced end.
func (f *Feed) round(ctx context.Context, request sse.Request, read func() error) (lacking map[*source.Endpoint]uint64, err error) {
	request.Filters, request.Prove = f.names, true
	if f.conn != nil && (f.next != request.FromJournalSequence || f.conn.endpoint.Banned()) {
		f.Close()
	}
	var current *source.Endpoint
	if f.conn != nil {
		current = f.conn.endpoint
	}
	lacking, refusals := map[*source.Endpoint]uint64{}, map[*source.Endpoint]string{}
	err = f.Pool.Among(ctx, f.servers, current, func(ctx context.Context, e *source.Endpoint) (err error) {
		if f.conn == nil || f.conn.endpoint != e {
			f.Close()
			f.conn, err = dial(ctx, e, request, f.Patience)
			f.next = request.FromJournalSequence
		}
		if problem, ok := errors.AsType[*sse.Problem](err); ok && final(problem, request) {
			refusals[e] = problem.Code
			return pool.Behindf("%v", problem) // it has not said that it lacks anything
		}
		if err == nil {
			err = read()
		}
		if gap, ok := errors.AsType[announced](err); ok {
			lacking[e], err = gap.LastJournalSequence, pool.Missingf("%v", gap)
		}
		if err != nil {
			f.Close()
		}
		return err
	})
	if unavailable, ok := errors.AsType[*pool.Unavailable](err); ok && len(refusals) == unavailable.Sources() {
		return nil, &Refusal{slices.Contains(slices.Collect(maps.Values(refusals)), sse.CodeOutOfRange), unavailable.Reasons}
	}
	return lacking, err
}

// final reports whether a refusal would come again. One of a start that the server has
// yet to reach would not, and only a start by height can be that.
func final(problem *sse.Problem, request sse.Request) bool {
	return problem.Code == sse.CodeInvalidArgument || problem.Code == sse.CodeOutOfRange && problem.Height >= request.FromHeight
}
