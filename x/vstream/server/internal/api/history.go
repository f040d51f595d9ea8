package api

import (
	"context"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// archivePatience is how long a request waits for what ingest is about to bring.
const archivePatience = 3 * time.Second

// History implements [serverv1.ArchiveServer].
func (s *Service) History(ctx context.Context, req *serverv1.HistoryRequest) (*serverv1.HistoryResponse, error) {
	switch err := types.ValidateID(req.Stream); {
	case err != nil:
		return nil, invalidf("stream: %v", err)
	case req.Limit > source.MaxPageCells:
		return nil, invalidf("limit: %d is above %d", req.Limit, source.MaxPageCells)
	case req.MaxBytes > source.MaxHistoryBytes:
		return nil, invalidf("max_bytes: %d is above %d", req.MaxBytes, source.MaxHistoryBytes)
	case max(req.Sequence, req.Until) > math.MaxInt64:
		return nil, invalidf("sequence and until: no stream is that long")
	case req.LogSize > math.MaxInt64:
		return nil, invalidf("log_size: no log is that long")
	case req.LogSize > 0 && !req.Forward:
		return nil, invalidf("log_size: only a page that goes forward has a path")
	case req.Sequence > 0 && req.Until > 0 && req.Sequence != req.Until && req.Forward != (req.Until > req.Sequence):
		return nil, invalidf("until: %d lies in the other direction from sequence %d", req.Until, req.Sequence)
	}
	what := "any cell of " + req.Stream
	if req.Sequence > 0 {
		what = fmt.Sprintf("sequence %d of %s", req.Sequence, req.Stream)
	}
	var withPath bool
	if req.LogSize > 0 { // first, so that the page has all that the log does
		withPath, _ = s.awaitLog(ctx, req.LogSize) // the cells are of use without a path
	}
	res := new(serverv1.HistoryResponse)
	err := s.find(ctx, what, func() (bool, error) {
		err := s.read(ctx, func(tx *archive.Tx) (err error) {
			res.Cells, err = tx.Cells(archive.CellQuery{
				Stream: req.Stream, Sequence: req.Sequence, Forward: req.Forward, Until: req.Until, MaxCells: int(req.Limit), MaxBytes: int(req.MaxBytes),
			})
			return err
		})
		return len(res.Cells) > 0, err
	})
	if err != nil || !withPath {
		return res, err
	}
	return res, s.prove(ctx, req.LogSize, func(p *archive.Prover) (err error) {
		res.Cells, res.Path, err = p.Page(req.Stream, res.Cells)
		return err
	})
}

// caughtUp reports whether the archive has all that can be proved at a tip.
func (s *Service) caughtUp(state archive.State, tip int64) bool {
	return tip > 0 && state.ChainID == s.Reader.Pool.ChainID() && state.Height >= tip-1
}

// find reads something from the archive. Readers take NOT_FOUND for a gap, so that is the
// answer only once the archive has all that could be proved when they asked, and
// backfill has looked for the rest.
func (s *Service) find(ctx context.Context, what string, read func() (found bool, err error)) error {
	tip, _ := s.Tip.Height()
	for until := time.Now().Add(archivePatience); ; {
		state, changed := s.Archive.Watch()
		if found, err := read(); err != nil || found {
			return err
		}
		if s.caughtUp(state, tip) && state.Searched >= state.Holes {
			return status.Errorf(codes.NotFound, "the archive does not have %s", what)
		}
		if gate.Release(ctx); !await(ctx, changed, until) {
			return status.Errorf(codes.Unavailable, "%s, and does not have %s yet", source.CatchingUp, what)
		}
	}
}
