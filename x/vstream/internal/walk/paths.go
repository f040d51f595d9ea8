package walk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Paths reads through stream servers' paths to one proved log. Where no server gives a
// path its methods fail with a [*pool.Unavailable], and the caller walks the hash chain instead.
type Paths struct {
	Pool     *source.Pool
	Log      *journal.Log
	Patience time.Duration // how long to retry while no server answers at all
}

func (p Paths) ask(ctx context.Context, op func(context.Context, *source.Server) error) error {
	var last error
	err := pool.Retry(ctx, p.Patience, func() error {
		last = p.Pool.Among(ctx, source.Of[*source.Server](p.Pool), nil, func(ctx context.Context, e *source.Endpoint) error {
			return op(ctx, e.Source.(*source.Server))
		})
		if u, ok := errors.AsType[*pool.Unavailable](last); ok && (u.Missing > 0 || u.Sources() == 0) {
			return nil
		}
		return last
	})
	// That every server has lied ends nothing while there are nodes to walk on.
	if lie, ok := errors.AsType[*pool.Lie](last); ok && len(pool.Usable(p.Pool.Sources())) > 0 {
		return &pool.Unavailable{Reasons: []string{lie.Error()}}
	}
	return cmp.Or(err, last)
}

// check verifies a path, which must be that of the stream.
func (p Paths) check(path *serverv1.EntryPath, id string) (journal.Entry, error) {
	entry, err := p.Log.CheckPath(path)
	if err == nil && entry.Stream != id {
		err = fmt.Errorf("it is for %s", entry.Stream)
	}
	if err != nil {
		return entry, pathLie(path, "its path for sequence %d of %.255q does not hold: %v", path.Sequence, id, err)
	}
	return entry, nil
}

func pathLie(path *serverv1.EntryPath, format string, args ...any) error {
	evidence, _ := path.Marshal() // it was just decoded
	return &pool.Lie{Reason: fmt.Sprintf(format, args...), Evidence: evidence}
}

// Nearest proves the entry that a stream published under a sequence or, if no server has
// its path, the nearest later one that has. It also returns the path.
func (p Paths) Nearest(ctx context.Context, id string, sequence uint64) (nearest journal.Entry, nearestPath *serverv1.EntryPath, _ error) {
	err := p.ask(ctx, func(ctx context.Context, s *source.Server) error {
		path, err := s.Path(ctx, id, sequence, p.Log.Size)
		if err != nil {
			return err
		}
		entry, err := p.check(path, id)
		switch {
		case err != nil:
			return err
		case entry.Sequence < sequence:
			return pathLie(path, "it sent the path of sequence %d of %s for sequence %d", entry.Sequence, id, sequence)
		case nearestPath == nil || entry.Sequence < nearest.Sequence:
			nearest, nearestPath = entry, path
		}
		if entry.Sequence > sequence {
			return pool.Missingf("it has no path for sequence %d of %s", sequence, id)
		}
		return nil
	})
	if nearestPath != nil && errors.Is(err, pool.ErrUnavailable) {
		err = nil
	}
	return nearest, nearestPath, err
}

// LinkTo returns the link to a proved entry.
func LinkTo(entry journal.Entry) source.Link {
	return source.Link{Stream: entry.Stream, Sequence: entry.Sequence, Digest: entry.Digest, Height: entry.Height}
}
