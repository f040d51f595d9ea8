package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

// maxUnsaved is the most entries that are printed between two saves of the cursor.
// Entries that are ready together share one save, since each waits for the disk.
const maxUnsaved = 256

// maxFailures bounds the failed streams that are named at the end: a prefix may have any number.
const maxFailures = 100

// streamFailure says that a followed stream ended with Fail. The others go on.
type streamFailure struct{ entry client.Entry }

func (f streamFailure) Error() string {
	return fmt.Sprintf("%s failed at sequence %d: %.200q", f.entry.Stream, f.entry.Sequence, f.entry.Value)
}

func (streamFailure) ExitCode() int { return exitStreamFailed }

// entrySink prints entries, and only then moves their cursors.
type entrySink struct {
	out   *printer
	bar   *progressBar
	store client.CursorStore // may be nil
	limit uint64             // 0 is none

	printed  uint64
	unsaved  []client.Cursor
	failures []error
}

// item moves a cursor, and prints an entry unless it is hidden.
type item struct {
	entry  client.Entry
	cursor client.Cursor
	hidden bool
}

type arrival struct {
	item
	err error
}

// drain prints the streams side by side until all end, one gives an error, or the
// limit is reached. The caller then cancels ctx.
func (s *entrySink) drain(ctx context.Context, streams []iter.Seq2[item, error]) error {
	arrivals := make(chan arrival, maxUnsaved)
	var readers sync.WaitGroup
	for _, items := range streams {
		readers.Go(func() {
			for item, err := range items {
				select {
				case arrivals <- arrival{item, err}:
				case <-ctx.Done():
					return
				}
			}
		})
	}
	go func() {
		readers.Wait()
		close(arrivals)
	}()

	for next := range arrivals {
		if failure, ok := errors.AsType[streamFailure](next.err); ok {
			s.failures = append(s.failures, failure)
		} else if next.err != nil {
			if err := s.commit(ctx); err != nil {
				return err
			}
			return next.err
		} else if err := s.print(next.item); err != nil {
			return err
		}
		done := s.limit > 0 && s.printed == s.limit
		if done || len(arrivals) == 0 || len(s.unsaved) == maxUnsaved {
			if err := s.commit(ctx); err != nil {
				return err
			}
		}
		if done {
			break
		}
	}
	return errors.Join(s.failures...)
}

func (s *entrySink) print(next item) error {
	s.unsaved = append(s.unsaved, next.cursor)
	if next.entry.Kind == client.KindFail && len(s.failures) < maxFailures {
		s.failures = append(s.failures, streamFailure{next.entry})
	}
	if next.hidden {
		return nil
	}
	s.bar.clear()
	s.printed++
	return s.out.entry(next.entry)
}

func (s *entrySink) commit(ctx context.Context) error {
	cursors := s.unsaved
	s.unsaved = s.unsaved[:0]
	if err := s.out.Flush(); err != nil || s.store == nil || len(cursors) == 0 {
		return err
	}
	if err := s.out.sync(); err != nil {
		return err
	}
	return s.store.Save(context.WithoutCancel(ctx), cursors...)
}
