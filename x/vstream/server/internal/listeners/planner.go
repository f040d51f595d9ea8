package listeners

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// maxBatchBytes bounds a batch's entries as JSON. It keeps a message within the 1 MiB
	// that many WebSocket clients allow, and holds any one entry.
	maxBatchBytes = 1_000_000

	pageBytes                    = 512 << 10
	minPageBlocks, maxPageBlocks = 32, 1000
)

// These end planning early, and are no faults.
var (
	errEnough       = errors.New("enough is planned")
	errDeliveryNext = errors.New("a delivery comes next")
)

// step is a batch, and the state that follows once it is acknowledged. Without
// entries or gaps it is only progress.
type step struct {
	partition int
	entries   []byte // JSON objects, joined by commas
	count     int
	first     listener.EntryID
	gaps      []listener.Gap
	// splitsBlock says that the next step goes on in the same block.
	splitsBlock bool
	parked      *archive.Parked // the entry that this replays, if it does
	// uncopied counts the deliveries that may yet read the entries.
	uncopied atomic.Int32
	weight   int64 // its share of bytesAhead

	after archive.Checkpoint
	marks map[string]archive.Mark // those that changed; the zero mark is none
}

func (s *step) size() int { return s.count + len(s.gaps) }

// buffers holds the entries of acknowledged steps, to be written over.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *step) recycle() {
	if buffer := s.entries[:0]; s.uncopied.Load() == 0 {
		buffers.Put(&buffer)
	}
}

// String names the batch for people.
func (s *step) String() string {
	switch {
	case s.parked != nil:
		return fmt.Sprintf("parked entry %d", s.parked.Number)
	case s.count == 0:
		return "a notice of gaps"
	case s.count == 1:
		return fmt.Sprintf("sequence %d of %s", s.first.Sequence, s.first.Stream)
	}
	return fmt.Sprintf("%d entries from sequence %d of %s", s.count, s.first.Sequence, s.first.Stream)
}

// planner reads the archive from a checkpoint and cuts it into steps. It writes nothing,
// so it may run ahead of what is acknowledged. After an error it must not be used again.
type planner struct {
	archive *archive.Archive
	*definition
	partition int
	only      archive.Selection // the partition's streams
	// yield takes each step. It is never called inside a transaction.
	yield func(*step) error
	// peek ends planning, with errDeliveryNext, before the first entry or gap notice.
	peek bool

	at      archive.Checkpoint // how far it has planned
	yielded archive.Checkpoint // where the last step ended
	state   archive.State      // as of the last page
	next    *step              // being filled
	// pageBlocks is how many blocks to ask for: twice what the last page covered, since the
	// archive pays for each block that is asked for, even if the page has no room for it.
	pageBlocks uint64
	entry      []byte // scratch space
	// lastHeight and lastTime are those of the last entry that was added.
	lastHeight int64
	lastTime   time.Time
	gapState
}

func newPlanner(a *archive.Archive, d *definition, from archive.Partition, marks map[string]archive.Mark, yield func(*step) error) *planner {
	p := &planner{archive: a, definition: d, partition: from.Index, yield: yield, at: from.At.Clone(), state: a.State(), pageBlocks: minPageBlocks}
	p.next = &step{partition: from.Index}
	if p.only = *d.selection; d.Options.Partitions > 1 {
		p.only.Except = func(id string) bool { return d.partitionOf(id) != from.Index }
	}
	if from.Problem == "" { // otherwise even a step that goes nowhere is news
		p.yielded = from.At
	}
	p.marks, p.reached = marks, map[string]uint64{}
	for _, m := range marks {
		if m.Held {
			p.held++
		}
	}
	return p
}

// pass plans from the checkpoint until it has passed a position, or reached the archive's end.
func (p *planner) pass(ctx context.Context, through uint64) error {
	if err := p.placeOffsets(ctx, p.archive, p.at); err != nil {
		return err
	}
	if p.at.Seeking() {
		if err := p.seek(ctx); err != nil {
			return err
		} else if p.at.Seeking() {
			return p.flush()
		}
	}
	// Held streams catch up only between blocks, so first finish one that was begun.
	if i := slices.IndexFunc(p.at.Unread, archive.Span.Begun); i >= 0 {
		if _, err := p.read(ctx, i); err != nil {
			return err
		}
	}
	for {
		if err := p.mend(ctx); err != nil {
			return err
		}
		if p.at.Front().After >= through {
			return p.flush()
		}
		before := p.next.size()
		advanced, err := p.read(ctx, len(p.at.Unread)-1)
		if err == nil && (p.next.size() == before || p.full()) { // a page without a match must not delay the batch so far
			err = p.flush()
		}
		if err != nil {
			return err
		}
		if !advanced || p.at.Front().After >= p.state.Position {
			through = 0 // ends the loop, after one more mend
		}
	}
}

// skip moves the checkpoint over blocks that are known to name none of the streams.
func (p *planner) skip(quiet *changes) {
	if front := p.at.Front(); front.After == quiet.after && !front.Begun() && quiet.whole && !p.at.Seeking() && !p.namesAny(quiet.streams) {
		front.After, p.at.Height = quiet.through, quiet.height
	}
}

// read plans one page of an unread span, and reports whether the span changed.
func (p *planner) read(ctx context.Context, i int) (bool, error) {
	s := p.at.Unread[i]
	query := archive.Query{After: s.After, Only: &p.only, MaxBytes: pageBytes, MaxBlocks: int(p.pageBlocks), Outlines: true, Digests: true}
	if s.Last > 0 {
		query.MaxBlocks = int(min(s.Last-s.After, p.pageBlocks))
	}
	page, err := p.archive.CheckedBlocks(ctx, query)
	if err != nil {
		return false, err
	}
	if p.state = page.State; page.Missing != nil {
		return p.passMissing(i, *page.Missing)
	}
	p.pageBlocks = min(max(2*(page.Position-s.After), minPageBlocks), maxPageBlocks)
	for _, block := range page.Blocks {
		if s.Last > 0 && block.Position() > s.Last {
			break
		}
		height := block.Height()
		if block.Position() < p.state.Boundary {
			height = 0
		}
		if first := block.Journal.FirstSequence(); first > p.at.Unread[i].After+1 {
			p.moveTo(i, first-1, max(height-1, 0))
		}
		for piece, err := range p.archive.Pieces(ctx, block) {
			if err == nil {
				err = p.readBlock(ctx, i, piece)
			}
			if err != nil {
				return false, err
			}
		}
		p.moveTo(i, block.Position(), height)
	}
	p.moveTo(i, page.Position, page.Height)
	if s.Last > 0 && page.Position >= s.Last {
		p.closeHole(i)
	} else if s.Last == 0 && i > 0 && s.After == p.at.Unread[i-1].Last && page.Position > s.After {
		p.mendedAt = time.Time{} // the block after a hole gives the time that places cells in it, so look again
	}
	return page.Position > s.After, nil
}

// moveTo records that the unread span i is read through a position, which is at a height.
func (p *planner) moveTo(i int, position uint64, height int64) {
	s := &p.at.Unread[i]
	if s.After, s.Past = position, (archive.Place{}); s.Last == 0 {
		p.at.Height = height
	} else {
		s.FirstHeight = min(max(s.FirstHeight, height+1), s.LastHeight)
	}
}

func (p *planner) readBlock(ctx context.Context, i int, block *archive.Block) error {
	if p.beforeStart(block.Height(), block.Time(), block.Position()) {
		return nil
	}
	s := &p.at.Unread[i]
	for entry := range inOrder(block) {
		if entry.place.Compare(s.Past) <= 0 {
			// The stream may have been named only since, and then what it has in a hole is behind the listener.
			if m := p.marks[entry.Stream]; i > 0 && !m.Held && m.Through < entry.Sequence {
				p.setMark(entry.Stream, archive.Mark{Through: entry.Sequence})
			}
			continue
		}
		if i > 0 && entry.Sequence == entry.cell.FirstSequence() && !archive.Continued(entry.cell) {
			if err := p.holdIfAhead(ctx, entry.Stream, entry.cell); err != nil {
				return err
			}
		}
		if m := p.marks[entry.Stream]; m.Held || entry.Sequence <= m.Through {
			continue
		}
		// The place stays right behind what was delivered, so that new filters see all the rest.
		if handled, err := p.add(entry.Entry); err != nil {
			return err
		} else if handled {
			s.Past = entry.place
		}
	}
	return nil
}

// belowFloor reports whether a block is before the listener's start height. Its position may
// be 0 for unknown. If the chain has since restarted from an export, no new block is.
func (p *planner) belowFloor(height int64, position uint64) bool {
	return height < p.at.Floor && p.onFirstChain(position)
}

// onFirstChain reports whether a position, which may be 0 for unknown, is surely before any
// restart that followed the listener's start.
func (p *planner) onFirstChain(position uint64) bool {
	return !p.restarted() || 0 < position && position < p.state.Boundary
}

// restarted reports whether heights have begun again since the listener's start.
func (p *planner) restarted() bool { return p.state.Boundary > p.at.Start+1 }

// add puts an entry in the batch if it matches, and reports whether it did, or omitted it. It may
// first yield the batch so far, so the checkpoint and the marks must not have passed the entry yet.
func (p *planner) add(entry client.Entry) (handled bool, err error) {
	for i, o := range p.at.Omit {
		if o.Stream == entry.Stream && o.First <= entry.Sequence && entry.Sequence <= o.Last {
			if entry.Sequence == o.Last {
				p.at.Omit = slices.Delete(p.at.Omit, i, i+1)
			}
			return true, nil
		}
	}
	if p.matcher.Match(entry.Stream, types.EndState(entry.Kind), entry.Value) == 0 {
		return false, nil
	}
	p.entry = entry.AppendJSON(p.entry[:0])
	p.next.splitsBlock = p.next.count > 0 && entry.Height == p.lastHeight && entry.Time.Equal(p.lastTime)
	if err := p.makeRoom(len(p.next.entries)+len(p.entry) >= maxBatchBytes); err != nil {
		return false, err
	}
	s := p.next
	if s.count++; s.count > 1 {
		s.entries = append(s.entries, ',')
	} else {
		s.first, s.entries = listener.EntryID{Stream: entry.Stream, Sequence: entry.Sequence}, *buffers.Get().(*[]byte)
	}
	s.entries, s.splitsBlock, p.lastHeight, p.lastTime = append(s.entries, p.entry...), false, entry.Height, entry.Time
	return true, nil
}

// report puts a gap notice in the batch. Notices come before a batch's entries, so it
// starts a new batch if there are any.
func (p *planner) report(gap listener.Gap) error {
	err := p.makeRoom(p.next.count > 0)
	if err == nil {
		p.next.gaps = append(p.next.gaps, gap)
	}
	return err
}

// makeRoom yields the batch so far if it is full, or if cut is set.
func (p *planner) makeRoom(cut bool) error {
	if p.peek {
		return errors.Join(p.flush(), errDeliveryNext)
	}
	if cut || p.full() {
		return p.flush()
	}
	return nil
}

func (p *planner) full() bool {
	return p.next.size() >= p.Options.BatchSize || p.at.Singles > 0 && p.next.size() > 0
}

// flush yields what was planned since the last step, if anything was.
func (p *planner) flush() error {
	p.at.Singles = max(p.at.Singles-p.next.size(), 0)
	if p.held == 0 { // a held stream may need any older cell, so until then retention gains nothing
		p.at.Keep = p.at.Unread[0].After
		if p.Options.OnGap == listener.Report && !p.at.Unread[0].Begun() {
			p.at.Keep = p.at.Front().After
		}
		if first := p.at.Unread[0]; first.Last == 0 && first.After > p.at.Start && !p.belowFloor(p.at.Height, first.After) {
			p.at.Floor = 0
		}
	}
	if p.next.size() == 0 && len(p.next.marks) == 0 && samePlace(p.at, p.yielded) {
		return nil
	}
	done := p.next
	done.after = p.at.Clone()
	p.yielded, p.next = done.after, &step{partition: p.partition}
	return p.yield(done)
}

// samePlace reports whether two checkpoints are too alike for the second to be worth a write.
func samePlace(a, b archive.Checkpoint) bool {
	return slices.Equal(a.Unread, b.Unread) && a.Height == b.Height && a.Keep == b.Keep && a.Singles == b.Singles &&
		a.Seeking() == b.Seeking() && len(a.Omit) == len(b.Omit)
}
