package api

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Path implements [serverv1.PathsServer].
func (s *Service) Path(ctx context.Context, req *serverv1.PathRequest) (*serverv1.PathResponse, error) {
	res := new(serverv1.PathResponse)
	return res, s.proveEntry(ctx, req.Stream, req.Sequence, req.LogSize, func(p *archive.Prover) (err error) {
		res.Path, err = p.Nearest(req.Stream, req.Sequence)
		return err
	})
}

// Ancestry implements [serverv1.PathsServer].
func (s *Service) Ancestry(ctx context.Context, req *serverv1.AncestryRequest) (*serverv1.AncestryResponse, error) {
	res := new(serverv1.AncestryResponse)
	return res, s.proveEntry(ctx, req.Stream, req.Sequence, req.LogSize, func(p *archive.Prover) (err error) {
		res.Branches, err = p.Ancestry(req.Stream, req.Sequence)
		return err
	})
}

func (s *Service) proveEntry(ctx context.Context, id string, sequence, logSize uint64, use func(*archive.Prover) error) error {
	switch err := types.ValidateID(id); {
	case err != nil:
		return invalidf("stream: %v", err)
	case sequence < 1 || sequence > math.MaxInt64:
		return invalidf("sequence: no entry has the sequence %d", sequence)
	case logSize > math.MaxInt64:
		return invalidf("log_size: no log is that long")
	case logSize == 0:
		return invalidf("log_size: give the size in the log's head, which /v1/proofs proves")
	}
	if reached, err := s.awaitLog(ctx, logSize); !reached {
		return err
	}
	return s.prove(ctx, logSize, use)
}

func (s *Service) prove(ctx context.Context, logSize uint64, use func(*archive.Prover) error) error {
	return s.read(ctx, func(tx *archive.Tx) error {
		prover, err := tx.Prover(logSize)
		if err != nil {
			return err
		}
		return use(prover)
	})
}

// awaitLog waits for the archive to reach the log of some size, and reports false at
// once if the chain has no such log.
func (s *Service) awaitLog(ctx context.Context, size uint64) (reached bool, _ error) {
	state, changed := s.Archive.Watch()
	reaches := func() bool { return state.ChainID == s.Reader.Pool.ChainID() && state.ReachesLog(size) }
	if reaches() {
		return true, nil
	}
	if err := s.Relay.Refresh(ctx); err != nil { // the reader may have its head from a source that is ahead
		return false, err
	}
	tip, _ := s.Tip.Height()
	if state.LogFirst == 0 {
		if head, err := s.Relay.Log(ctx, tip-1); err != nil || len(head.Value) == 0 {
			return false, err
		}
		s.Ingester.CheckLogSoon()
	}
	for until := time.Now().Add(archivePatience); !reaches(); state, changed = s.Archive.Watch() {
		if state.LogFirst > 0 && s.caughtUp(state, tip) {
			return false, nil
		}
		if !await(ctx, changed, until) {
			return false, status.Errorf(codes.Unavailable, "%s, and has no paths in a log of size %d yet", source.CatchingUp, size)
		}
	}
	return true, nil
}
