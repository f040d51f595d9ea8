package ingest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// logInterval is how often the tree is checked against a proved head, or a chain of
	// format 1 is asked whether it has a log by now.
	logInterval = 30 * time.Second
	// edgePause is how often a new hole in the journal is looked for.
	edgePause = 500 * time.Millisecond
)

// logCheck is where the comparison of the tree with the chain's log stands.
type logCheck struct {
	next    atomic.Int64                // when it is due, in Unix nanoseconds
	head    atomic.Pointer[journal.Log] // the last that went into the tree
	dropped atomic.Bool                 // the tree was once found wrong
	// rebuilds counts the times that the tree was dropped, and so its edges were.
	rebuilds atomic.Int64
}

// CheckLogSoon has ingest prove the log's head now, and not at its next turn.
func (in *Ingester) CheckLogSoon() {
	in.log.next.Store(0)
	select {
	case in.woken() <- struct{}{}:
	default:
	}
}

func (in *Ingester) woken() chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.wake == nil {
		in.wake = make(chan struct{}, 1)
	}
	return in.wake
}

// update writes to the archive what was read at a proved height. When a check is due, the
// log's head at that height goes in too. Blocks never wait for a head that cannot be had.
func (in *Ingester) update(ctx context.Context, proved *reader.State, write func(*archive.Tx) error) error {
	var head *journal.Log
	if time.Now().UnixNano() >= in.log.next.Load() {
		in.log.next.Store(time.Now().Add(logInterval).UnixNano())
		var err error
		if head, _, err = in.Reader.Log(ctx, proved); err != nil {
			in.log.next.Store(time.Now().Add(time.Second).UnixNano())
		}
	}
	err := in.Archive.Update(ctx, func(tx *archive.Tx) error {
		if err := write(tx); err != nil || head == nil {
			return err
		}
		return tx.AddLog(head)
	})
	if head != nil && err != nil {
		in.log.next.Store(0)
	} else if head != nil {
		in.log.head.Store(head)
	}
	return err
}

// mend runs op, and drops a tree that its error shows to be wrong. It then returns one that
// asks for another try. If the new tree is wrong too, so is the journal, and the conflict stands.
func (in *Ingester) mend(ctx context.Context, op func() error) error {
	newTree := in.log.dropped.Load() // as of now, since another task may drop it while op meets the old one
	err := op()
	if !errors.Is(err, archive.ErrTree) || newTree {
		return err
	}
	in.Logger.Error("the archive's tree is wrong, and is built again from its journal", "error", err)
	if err := in.dropTree(ctx); err != nil {
		return err
	}
	in.log.dropped.Store(true)
	return errors.New("the tree is being built again")
}

// dropTree has the tree built again, from the next proved head and the journal.
func (in *Ingester) dropTree(ctx context.Context) error {
	err := in.Archive.Update(ctx, (*archive.Tx).DropTree)
	if err == nil {
		in.log.head.Store(nil)
		in.log.rebuilds.Add(1)
		in.CheckLogSoon()
	}
	return err
}

// tendTree hashes the journal that was stored before the log was known, and looks for an
// edge after each hole.
func (in *Ingester) tendTree(ctx context.Context) {
	var sought stretch
	for pause := edgePause; sleep(ctx, pause); {
		var err error
		state, head := in.Archive.State(), in.log.head.Load()
		if pause = edgePause; state.Hashing() {
			began := time.Now()
			err = in.mend(ctx, func() error { return in.Archive.Update(ctx, (*archive.Tx).HashJournal) })
			pause = time.Since(began) / 4 // other writers get their turn
		} else if head != nil && head.First == state.LogFirst && state.ReachesLog(head.Size) {
			sought, err = in.seekEdge(ctx, state, head, sought)
		}
		if err != nil && ctx.Err() == nil {
			in.Logger.Warn("cannot complete the tree, and will try again", "error", err)
			pause = logInterval
		}
	}
}

// stretch is the journal since its last hole, in the log that starts at logFirst.
type stretch struct {
	logFirst, first uint64
	rebuilds        int64
}

// seekEdge gives paths to the entries between the journal's last hole and the first head
// that was proved after it. They need the oldest edge that a source still has, so it asks
// ever further from the hole. It returns the stretch that needs no more searching.
func (in *Ingester) seekEdge(ctx context.Context, state archive.State, head *journal.Log, sought stretch) (stretch, error) {
	gaps, err := archive.Read(ctx, in.Archive, func(tx *archive.Tx) ([]archive.Gap, error) {
		return tx.Gaps(&archive.Selection{Streams: []string{types.JournalID}})
	})
	newest := stretch{head.First, max(state.Pruned+1, head.First), in.log.rebuilds.Load()}
	if len(gaps) > 0 {
		newest.first = max(newest.first, gaps[len(gaps)-1].Last+1)
	}
	last := head.First + head.Size - 1
	if err != nil || newest == sought || newest.first > last {
		return sought, err
	}
	for distance := uint64(0); newest.first+distance <= last; distance = max(1, 2*distance) {
		var held bool
		var cell *types.StreamCell
		err := in.Archive.View(ctx, func(tx *archive.Tx) (err error) {
			if cell, err = tx.Cell(types.JournalID, newest.first+distance); cell != nil {
				held, err = tx.HasEdge(cell.Sequence + 1 - head.First)
			}
			return err
		})
		if err != nil || cell == nil {
			return sought, err
		} else if held {
			break
		}
		err = pool.Seek(ctx, 0, func() error { return in.fetchEdge(ctx, head, cell) })
		if err == nil {
			break
		} else if _, denied := errors.AsType[*pool.Denial](err); !denied {
			return sought, err
		}
	}
	return newest, nil
}

// fetchEdge adds what lies to the left of a journal cell: the peaks that a node had at its
// height, or those in a server's path for it. No old header is needed, since the tree
// confirms them.
func (in *Ingester) fetchEdge(ctx context.Context, head *journal.Log, cell *types.StreamCell) error {
	confirm := func(edge archive.Hashes) error {
		err := in.Archive.Update(ctx, func(tx *archive.Tx) error { return tx.ConfirmEdge(edge) })
		if errors.Is(err, archive.ErrTree) || errors.Is(err, archive.ErrUnconfirmed) {
			return pool.Missingf("its log at height %d does not lead to the proved one", cell.Height)
		}
		return err
	}
	if len(in.Reader.Config.Servers) > 0 {
		_, path, _ := walk.Paths{Pool: in.Reader.Pool, Log: head}.Nearest(ctx, types.JournalID, cell.Sequence) // the nodes are asked next
		if path != nil && confirm(archive.LeftOf(path.Sequence-head.First, head.Size, path.LogPath)) == nil && path.Sequence == cell.Sequence {
			return nil
		}
	}
	return in.Reader.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) error {
		if cell.Sequence < in.Archive.State().Boundary {
			return pool.Missingf("it is from before the chain's restart")
		}
		proof, err := e.Source.ProveLog(ctx, max(cell.Height, reader.FirstProvableHeight))
		if err != nil {
			return err
		}
		past, err := journal.DecodeLog(proof.Value)
		if err != nil || past.First != head.First {
			return pool.Missingf("it has no log at height %d", cell.Height)
		}
		return confirm(archive.PeaksOf(past))
	})
}
