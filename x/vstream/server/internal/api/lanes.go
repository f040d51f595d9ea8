package api

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	// recentHeights is how far below the tip a follower may ask for proofs and headers.
	recentHeights = 8
	// smallPage is a reader's first page of history, which is no bulk read wherever it lies.
	smallPage   = 32 << 10
	recentReads = 2
)

// Lanes keep bulk reads from holding up the rest, and leave processors to ingest.
type Lanes struct {
	recent, bulk *gate.Lane
	unread       outbox
}

// NewLanes returns the lanes for one [Service].
func NewLanes() Lanes {
	return Lanes{
		gate.NewLane("recent history", recentReads), gate.NewLane("old history", min(max(runtime.GOMAXPROCS(0)/2, 2), 8)), newOutbox(outboxBytes),
	}
}

// classify marks a request for old history or state as a bulk read.
func (s *Service) classify(ctx context.Context, req any) (err error) {
	recent := true
	switch req := req.(type) {
	case *serverv1.HistoryRequest:
		oldest := req.Until
		if req.Forward {
			oldest = req.Sequence
		}
		if small := req.Limit == 1 || 0 < req.MaxBytes && req.MaxBytes <= smallPage; !small {
			recent, err = s.recent(ctx, req.Stream, oldest)
		}
	case *serverv1.PathRequest:
		recent, err = s.recent(ctx, req.Stream, req.Sequence)
	case *serverv1.AncestryRequest:
		recent, err = s.recent(ctx, req.Stream, req.Sequence)
	case *serverv1.BlocksRequest:
		recent = s.Archive.State().Recent(req.After)
	case interface{ GetHeight() int64 }:
		tip, _ := s.Tip.Height()
		recent = req.GetHeight() >= tip-recentHeights
	}
	if err != nil || recent {
		return err
	}
	return gate.MarkBulk(ctx)
}

func (s *Service) recent(ctx context.Context, id string, sequence uint64) (recent bool, _ error) {
	if types.ValidateID(id) != nil || sequence > math.MaxInt64 { // its method refuses it
		return true, nil
	}
	err := s.view(ctx, func(tx *archive.Tx) error {
		recent, _ = tx.Recent(id, sequence) // the read itself meets any failure, and can place it
		return nil
	})
	return recent, err
}

// Intercept does for gRPC what [Service.Mount] does for HTTP.
func (s *Service) Intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if err := s.classify(ctx, req); err != nil {
		return nil, err
	}
	if blocks, ok := req.(*serverv1.BlocksRequest); ok {
		handler = func(ctx context.Context, _ any) (any, error) { return s.encodedBlocks(ctx, blocks) }
	}
	return s.Lanes.unread.intercept(ctx, req, info, handler)
}

// enter waits for a request's turn to read, and returns the context to read in.
func (s *Service) enter(ctx context.Context) (context.Context, error) {
	if gate.IsBulk(ctx) {
		return archive.InLane(ctx, archive.Bulk), s.Lanes.bulk.Hold(ctx)
	}
	return archive.InLane(ctx, archive.Visitors), s.Lanes.recent.Hold(ctx)
}

// read reads the archive in the request's turn.
func (s *Service) read(ctx context.Context, read func(*archive.Tx) error) error {
	ctx, err := s.enter(ctx)
	if err != nil {
		return err
	}
	return s.readFailure(ctx, s.Archive.View(ctx, read))
}

// view is for a look-up that is too small to wait for a turn.
func (s *Service) view(ctx context.Context, read func(*archive.Tx) error) error {
	return s.readFailure(ctx, s.Archive.View(archive.InLane(ctx, archive.Visitors), read))
}

// readFailure keeps the database's own errors from the public.
func (s *Service) readFailure(ctx context.Context, err error) error {
	switch {
	case err == nil || ctx.Err() != nil:
		return cmp.Or(ctx.Err(), err)
	case errors.Is(err, archive.ErrDamaged): // which the archive has logged
		return status.Error(codes.Unavailable, err.Error())
	}
	s.Logger.Warn("cannot read the archive", "error", err)
	return status.Error(codes.Unavailable, "the server cannot read its archive")
}
