package walk

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// firstPageBytes makes the first entry cost the same behind any backlog.
	firstPageBytes = 32 << 10
	largestPage    = 1 << 20
	pagesAhead     = 3
	pageWeight     = 8 * pagesAhead // decoded cells are several times their size
	usualHeadBytes = 112            // what a cell takes beside its values
)

// Pages yields the cells of one stream from the one that holds after+1 through the end's
// entry, oldest first. Each page is proved by a path of its own, so it is delivered at
// once. It holds a few pages, within its share of a budget.
func (p Paths) Pages(ctx context.Context, end source.Link, after uint64, budget *Budget) iter.Seq2[*types.StreamCell, error] {
	return func(yield func(*types.StreamCell, error) bool) {
		var fetching sync.WaitGroup
		defer fetching.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		fetch := func(first, last uint64, maxBytes int) *request {
			r := &request{first: first, done: make(chan struct{})}
			fetching.Go(func() {
				defer close(r.done)
				r.cells, r.err = p.page(ctx, end.Stream, first, last, maxBytes)
			})
			return r
		}

		memory := budget.join()
		defer memory.leave()
		fit := func(pageBytes int) int { return max(memory.hold(pageBytes*pageWeight)/pageWeight, 1) }
		pageBytes := fit(firstPageBytes)
		var ahead []*request
		for asked := after; after < end.Sequence; {
			var next *request
			switch {
			case len(ahead) == 0:
				next = fetch(after+1, end.Sequence, pageBytes)
			case ahead[0].first > after+1: // the last page fell short of its range
				next = fetch(after+1, ahead[0].first-1, pageBytes)
			default:
				next, ahead = ahead[0], ahead[1:]
			}
			if <-next.done; next.err != nil {
				yield(nil, next.err)
				return
			}
			size, entries := usualHeadBytes*len(next.cells), 0
			for _, cell := range next.cells {
				for _, value := range cell.Values {
					size, entries = size+len(value)+1, entries+1
				}
				if cell.Sequence <= after || after == end.Sequence {
					continue
				}
				if after = min(cell.Sequence, end.Sequence); !yield(journal.Cut(cell, after), nil) {
					return
				}
			}
			// The next ranges are sized by the entries that came last.
			for asked = max(asked, after); len(ahead) < pagesAhead && asked < end.Sequence; {
				pageBytes = fit(min(4*pageBytes, largestPage))
				span := min(max(pageBytes*entries/size, 1), source.MaxPageCells*entries/len(next.cells))
				last := min(asked+uint64(span), end.Sequence)
				ahead, asked = append(ahead, fetch(asked+1, last, 2*pageBytes)), last
			}
		}
	}
}

// request is a page on its way.
type request struct {
	first uint64
	done  chan struct{}
	cells []*types.StreamCell
	err   error
}

// page returns verified cells of one stream, about maxBytes of them, from the one that
// holds first toward the one that holds last.
func (p Paths) page(ctx context.Context, id string, first, last uint64, maxBytes int) (cells []*types.StreamCell, _ error) {
	err := p.ask(ctx, func(ctx context.Context, s *source.Server) error {
		page, path, err := s.Page(ctx, id, first, last, maxBytes, p.Log.Size)
		if err != nil {
			return err
		}
		end, err := p.check(path, id)
		if err != nil {
			return err
		}
		sequence, digest := end.Sequence, end.Digest
		for _, cell := range slices.Backward(page) {
			if cell.Sequence != sequence || types.Digest(cell.Digest) != digest {
				evidence, _ := cell.Marshal() // it was just decoded
				return &pool.Lie{Evidence: evidence, Reason: fmt.Sprintf("its cell of %s ends at sequence %d with the digest %x, but the proved history has %d and %s",
					id, cell.Sequence, cell.Digest, sequence, digest)}
			}
			sequence, digest = cell.Prior.GetSequence(), cell.PriorDigest()
		}
		if !journal.Holds(page[0], first) {
			return pool.Missingf("it did not send sequence %d of %s", first, id)
		}
		cells = page
		return nil
	})
	return cells, err
}
