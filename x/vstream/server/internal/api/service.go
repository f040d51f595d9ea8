// Package api is the services Archive and Paths, over gRPC and over HTTP.
package api

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/watch"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/ingest"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/relay"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	// readyLag is how many provable blocks the archive may lack while the server is ready.
	readyLag      = 20
	maxProofBytes = 3584 << 10
	proofsAtOnce  = 10 // one batch to a node
	maxChanges    = 10_000
)

// Service implements [serverv1.ArchiveServer] and [serverv1.PathsServer].
type Service struct {
	Archive  *archive.Archive
	Relay    *relay.Relay
	Ingester *ingest.Ingester
	Reader   *reader.Reader
	Tip      *watch.Tip
	Logger   *slog.Logger

	Lanes Lanes
}

func invalidf(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func checkIDs(ids []string, limit int) error { return checkEach("ids", ids, limit, types.ValidateID) }

func checkEach(field string, texts []string, limit int, validate func(string) error) error {
	if len(texts) > limit {
		return invalidf("%s: there are %d, and the limit is %d", field, len(texts), limit)
	}
	for _, text := range texts {
		if err := validate(text); err != nil {
			return invalidf("%s: %s", field, err.Error())
		}
	}
	return nil
}

// validateKey accepts the start of an ID, or the place just after one.
func validateKey(key string) error {
	return types.ValidatePrefix(strings.TrimSuffix(key, source.JustAfter))
}

// Lag returns how many blocks can be proved and are not in the archive yet.
func (s *Service) Lag() int64 {
	tip, _ := s.Tip.Height()
	return max(tip-1-s.Archive.State().Height, 0)
}

// Status implements [serverv1.ArchiveServer].
func (s *Service) Status(ctx context.Context, _ *serverv1.StatusRequest) (*serverv1.StatusResponse, error) {
	state := s.Archive.State()
	res := &serverv1.StatusResponse{
		ChainId: s.Reader.Pool.ChainID(), ArchiveHeight: state.Height, JournalSequence: state.Position, PrunedSequence: state.Pruned,
		Ingesting: s.Ingester.Leading(), TrustHeight: s.Reader.Config.Trust.Height, TrustHash: s.Reader.Config.Trust.Hash,
	}
	res.Height, _ = s.Tip.Height()
	err := s.view(ctx, func(tx *archive.Tx) (err error) {
		res.MissingEntries, res.Gaps, err = tx.Lacking()
		return err
	})
	switch damage, err := s.Archive.Damage(), cmp.Or(err, s.Relay.Problem()); {
	case len(damage) > 0:
		res.Problem = damage[0].Error()
	case err != nil:
		res.Problem = status.Convert(err).Message()
	case !s.Ingester.Working():
		res.Problem = "ingest is starting or held up; the server's log says why"
	case state.ChainID != res.ChainId || s.Lag() > readyLag:
		res.Problem = "the archive is catching up"
	}
	return res, nil
}

// Heads implements [serverv1.ArchiveServer].
func (s *Service) Heads(ctx context.Context, req *serverv1.HeadsRequest) (*serverv1.HeadsResponse, error) {
	err := checkIDs(req.Ids, types.MaxQueryHeads)
	if err == nil && req.Fresh {
		err = s.Relay.Refresh(ctx)
	}
	if err != nil {
		return nil, err
	}
	height, heads, err := s.Relay.Heads(ctx, req.Ids)
	return &serverv1.HeadsResponse{Height: height, Heads: heads}, err
}

// Watch implements [serverv1.ArchiveServer].
func (s *Service) Watch(ctx context.Context, req *serverv1.WatchRequest) (*serverv1.WatchResponse, error) {
	if req.After < 0 {
		return nil, invalidf("after: %d is negative", req.After)
	}
	if count := strings.Count(req.Ids, ",") + 1; count > types.MaxQueryHeads {
		return nil, invalidf("ids: there are %d, and the limit is %d", count, types.MaxQueryHeads)
	}
	ids := strings.FieldsFunc(req.Ids, func(c rune) bool { return c == ',' })
	if err := checkIDs(ids, types.MaxQueryHeads); err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, source.WatchTime)
	defer cancel()
	tip, moved := s.Tip.Height()
	for ; req.After > 0 && tip <= req.After && waiting.Err() == nil; tip, moved = s.Tip.Height() {
		select {
		case <-moved:
		case <-waiting.Done():
		}
	}
	// With no height given, the newest block is still news: it cannot be proved yet.
	tip, changes := s.Relay.Changes(cmp.Or(req.After, tip-2), ids)
	return &serverv1.WatchResponse{Height: tip, Changes: changes[max(0, len(changes)-maxChanges):]}, ctx.Err()
}

// Streams implements [serverv1.ArchiveServer].
func (s *Service) Streams(ctx context.Context, req *serverv1.StreamsRequest) (*serverv1.StreamsResponse, error) {
	switch err := types.ValidatePrefix(req.Prefix); {
	case err != nil:
		return nil, invalidf("prefix: %v", err)
	case req.Limit > types.MaxQueryHeads:
		return nil, invalidf("limit: %d is above %d", req.Limit, types.MaxQueryHeads)
	case len(req.Page) > 0 && (!bytes.HasPrefix(req.Page, []byte(req.Prefix)) || types.ValidateID(string(req.Page)) != nil):
		return nil, invalidf("page: it is not from a listing of this prefix")
	}
	return s.Relay.Streams(ctx, req.Prefix, req.Page, req.Limit)
}

// Proofs implements [serverv1.ArchiveServer].
func (s *Service) Proofs(ctx context.Context, req *serverv1.ProofsRequest) (*serverv1.ProofsResponse, error) {
	if req.Height < 1 || len(req.Ids)+len(req.Keys) == 0 && !req.Log || len(req.Ids) > 0 && len(req.Keys) > 0 {
		return nil, invalidf("give a positive height, and either ids or keys, or log")
	}
	if err := cmp.Or(checkIDs(req.Ids, source.MaxProofIDs), checkEach("keys", req.Keys, source.MaxProofIDs, validateKey)); err != nil {
		return nil, err
	}
	res, size := new(serverv1.ProofsResponse), 0
	if req.Log {
		head, err := s.Relay.Log(ctx, req.Height)
		if err != nil {
			return nil, err
		}
		res.Log, size = &head, head.Size()
	}
	for keys := range slices.Chunk(slices.Concat(req.Ids, req.Keys), proofsAtOnce) {
		proofs, err := s.Relay.Proofs(ctx, req.Height, keys)
		if err != nil {
			return nil, err
		}
		for _, proof := range proofs {
			if size += proof.Size(); size > maxProofBytes && len(res.Proofs) > 0 {
				return res, nil
			}
			res.Proofs = append(res.Proofs, proof)
		}
	}
	return res, nil
}

// LightBlock implements [serverv1.ArchiveServer].
func (s *Service) LightBlock(ctx context.Context, req *serverv1.LightBlockRequest) (*serverv1.LightBlockResponse, error) {
	if req.Height < 1 {
		return nil, invalidf("height: %d is not positive", req.Height)
	}
	header, err := s.Relay.Header(ctx, req.Height)
	if err != nil && s.Archive.State().ChainID == s.Reader.Pool.ChainID() {
		err = cmp.Or(s.view(ctx, func(tx *archive.Tx) (err error) {
			header, err = tx.Header(req.Height)
			return err
		}), err)
	}
	if header == nil {
		return nil, err
	}
	res := &serverv1.LightBlockResponse{SignedHeader: header.SignedHeader}
	if !bytes.Equal(header.ValidatorsHash, req.KnownValidators) {
		res.ValidatorSet = header.ValidatorSet
	}
	return res, nil
}

// await waits a little for the archive to change, and reports whether it did.
func await(ctx context.Context, changed <-chan struct{}, until time.Time) bool {
	select {
	case <-changed:
		return time.Now().Before(until)
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
	return false
}
