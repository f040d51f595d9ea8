package walk

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"sync"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Readers cut a stream into the same pages wherever they start, so that a cache in front of
// a server can answer for all but the first of them. The TypeScript reader cuts as this does.
const (
	usualPage = 256 << 10
	// largePage is for cells above largeCell, since one that spans two pages comes in both.
	largePage      = 1 << 20
	largeCell      = 32 << 10
	pageCells      = 1024
	usualHeadBytes = 112 // what a cell takes beside its values
	// maxWaste bounds what is fetched before the start, as a multiple of the backlog.
	maxWaste = 8

	minAhead, maxAhead = 3, 8
	decodedGrowth      = 8
)

// layout is how the next pages are cut: after each multiple of the span, a power of two.
type layout struct {
	span   uint64
	bytes  int
	ahead  int
	common bool // the pages are of the size that all readers ask for
}

// layOut sizes pages for cells like some others, within a share of memory.
func layOut(like []*types.StreamCell, memory *share) layout {
	size, entries := usualHeadBytes*len(like), 0
	for _, cell := range like {
		for _, value := range cell.Values {
			size, entries = size+len(value)+1, entries+1
		}
	}
	wanted := usualPage
	if size > largeCell*len(like) {
		wanted = largePage
	}
	room := memory.hold(max(minAhead*wanted, maxAhead*usualPage)*decodedGrowth) / decodedGrowth
	bytes := max(min(wanted, room/minAhead), 1)
	fitting := max(min(bytes*entries/size, pageCells*entries/len(like)), 1)
	return layout{span: 1 << (bits.Len(uint(fitting)) - 1), bytes: bytes, ahead: min(max(room/bytes, minAhead), maxAhead), common: bytes == wanted}
}

// around returns the ends of the page that has a sequence.
func (l layout) around(sequence uint64) (first, last uint64) {
	before := (sequence - 1) / l.span * l.span
	return before + 1, before + l.span
}

// Pages yields the cells of one stream from the one that holds after+1 through the end's
// entry, oldest first. Each page is proved by a path of its own, so it is delivered at
// once. It holds a few pages, within its share of a budget, and expects cells like the head.
func (p Paths) Pages(ctx context.Context, end source.Link, after uint64, head *types.StreamCell, budget *Budget) iter.Seq2[*types.StreamCell, error] {
	return func(yield func(*types.StreamCell, error) bool) {
		var fetching sync.WaitGroup
		defer fetching.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		memory := budget.join()
		defer memory.leave()
		pages, asked, backlog := layOut([]*types.StreamCell{head}, memory), after, end.Sequence-after
		fetch := func(first, limit uint64) *request {
			start, last := pages.around(first)
			r := &request{first: first, last: min(last, limit), maxBytes: 2 * pages.bytes, done: make(chan struct{})}
			if pages.common && (first-start)/maxWaste > backlog {
				r.starts = []uint64{first}
			} else if pages.common { // the page's own start may be pruned, or a fork's inheritance
				r.starts = slices.Compact([]uint64{start, first})
			}
			asked = max(asked, r.last)
			fetching.Go(func() {
				defer close(r.done)
				r.err = p.ask(ctx, func(ctx context.Context, s *source.Server) error { return p.page(ctx, s, end.Stream, r) })
			})
			return r
		}

		var ahead []*request
		for after < end.Sequence {
			var next *request
			switch {
			case len(ahead) == 0:
				next = fetch(after+1, end.Sequence)
			case ahead[0].first > after+1: // the last page fell short of its range
				next = fetch(after+1, ahead[0].first-1)
			default:
				next, ahead = ahead[0], ahead[1:]
			}
			if <-next.done; next.err != nil {
				yield(nil, next.err)
				return
			}
			for _, cell := range next.cells {
				if cell.Sequence <= after || after == end.Sequence {
					continue
				}
				if after = min(cell.Sequence, end.Sequence); !yield(journal.Cut(cell, after), nil) {
					return
				}
			}
			for pages, asked = layOut(next.cells, memory), max(asked, after); len(ahead) < pages.ahead && asked < end.Sequence; {
				ahead = append(ahead, fetch(asked+1, end.Sequence))
			}
		}
	}
}

// request is a page on its way: verified cells from the one that holds first, or from
// before it, toward the one that holds last.
type request struct {
	first, last uint64
	starts      []uint64 // from which a cache may have it
	maxBytes    int

	done  chan struct{}
	cells []*types.StreamCell
	err   error
}

// page fills a request. What came through a cache may be from before a chain was reset, so
// if it does not hold, the server itself is asked, and only that answer can be a lie.
func (p Paths) page(ctx context.Context, s *source.Server, id string, r *request) error {
	for _, start := range r.starts {
		cells, err := s.CachedPage(ctx, id, start, r.last, r.maxBytes)
		if err != nil {
			return err
		} else if len(cells) == 0 || cells[0].FirstSequence() > r.first || cells[len(cells)-1].Sequence < r.first {
			continue
		}
		last := cells[len(cells)-1].Sequence
		path, err := s.Path(ctx, id, last, p.Log.Size)
		if errors.Is(err, pool.ErrMissing) {
			break
		} else if err != nil {
			return err
		}
		end, err := p.check(path, id)
		switch {
		case err != nil:
			return err
		case end.Sequence < last:
			return pathLie(path, "it sent the path of sequence %d of %s for sequence %d", end.Sequence, id, last)
		case checkPage(cells, end) == nil:
			r.cells = cells
			return nil
		}
		break
	}
	cells, path, err := s.Page(ctx, id, r.first, r.last, r.maxBytes, p.Log.Size)
	if err != nil {
		return err
	}
	end, err := p.check(path, id)
	if err == nil {
		err = checkPage(cells, end)
	}
	if err == nil && !journal.Holds(cells[0], r.first) {
		err = pool.Missingf("it did not send sequence %d of %s", r.first, id)
	}
	r.cells = cells
	return err
}

// checkPage verifies that cells lead up to a proved entry.
func checkPage(cells []*types.StreamCell, end journal.Entry) error {
	sequence, digest := end.Sequence, end.Digest
	for _, cell := range slices.Backward(cells) {
		if cell.Sequence != sequence || types.Digest(cell.Digest) != digest {
			evidence, _ := cell.Marshal() // it was just decoded
			return &pool.Lie{Evidence: evidence, Reason: fmt.Sprintf("its cell of %s ends at sequence %d with the digest %x, but the proved history has %d and %s",
				end.Stream, cell.Sequence, cell.Digest, sequence, digest)}
		}
		sequence, digest = cell.Prior.GetSequence(), cell.PriorDigest()
	}
	return nil
}
