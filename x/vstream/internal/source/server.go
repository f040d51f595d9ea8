package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Server is a stream server. It is trusted no more than a node.
type Server struct {
	remote
	postOnly atomic.Bool   // something in between does not pass a GET on as it should
	proving  chan struct{} // has an element for each request for proofs
}

// provingAtOnce leaves connections for headers and history.
const provingAtOnce = 8

type unhurriedKey struct{}

// Unhurried marks reads that will be repeated when there is news. A server answers
// their Heads from its cache, without asking its node for the newest height.
func Unhurried(ctx context.Context) context.Context {
	return context.WithValue(ctx, unhurriedKey{}, true)
}

// Progress returns the server's status.
func (s *Server) Progress(ctx context.Context) (*serverv1.StatusResponse, error) {
	res := new(serverv1.StatusResponse)
	return res, s.call(ctx, "status", &serverv1.StatusRequest{}, res)
}

// ChainID implements [Source].
func (s *Server) ChainID(ctx context.Context) (string, error) {
	res, err := s.Progress(ctx)
	if err != nil {
		return "", err
	}
	if res.ChainId == "" {
		return "", fmt.Errorf("it does not know its chain yet: %.300q", s.Scrub(res.Problem))
	}
	return res.ChainId, nil
}

// Height implements [Source].
func (s *Server) Height(ctx context.Context) (int64, error) {
	report, err := s.Heads(ctx, nil)
	return report.Height, err
}

// Heads implements [Source].
func (s *Server) Heads(ctx context.Context, ids []string) (Report, error) {
	fresh := ctx.Value(unhurriedKey{}) == nil
	report, _, err := s.heads.join(ctx, fresh, ids, types.MaxQueryHeads, func(ctx context.Context, ids []string) (Report, error) {
		return s.askHeads(ctx, ids, fresh)
	})
	return report, err
}

func (s *Server) askHeads(ctx context.Context, ids []string, fresh bool) (Report, error) {
	report := Report{Changes: make(Changes, len(ids))}
	for first := true; first || len(ids) > 0; first = false {
		n := min(len(ids), types.MaxQueryHeads)
		var res serverv1.HeadsResponse
		if err := s.call(ctx, "heads", &serverv1.HeadsRequest{Ids: ids[:n], Fresh: first && fresh}, &res); err != nil {
			return Report{}, err
		}
		report.add(res.Height, res.Heads)
		ids = ids[n:]
	}
	s.claimed.Store(report.Height)
	return report, nil
}

func (r *Report) add(height int64, changes []serverv1.Change) {
	r.Height = height
	for _, change := range changes {
		r.Changes[change.Stream] = Change{Height: change.Height, Sequence: change.Sequence}
	}
}

// Watch implements [Source].
func (s *Server) Watch(ctx context.Context, wanted func() []string, each func(Report)) error {
	for after := int64(0); ; {
		asked, ids := time.Now(), wanted()
		res, err := s.await(ctx, after, ids)
		if err == nil && res.Height > after && !slices.Equal(ids, wanted()) { // it has left out a follower that came meanwhile
			res, err = s.await(ctx, after, wanted())
		}
		if err != nil {
			return err
		}
		if res.Height <= after {
			if time.Since(asked) < time.Second {
				return errors.New("it does not wait for blocks")
			}
			continue
		}
		s.claimed.Store(res.Height)
		// One report for each block, so that a stream's newest change, which cannot be
		// proved yet, does not hide one that can.
		for len(res.Changes) > 0 && res.Changes[0].Height < res.Height {
			n := slices.IndexFunc(res.Changes, func(c serverv1.Change) bool { return c.Height != res.Changes[0].Height })
			if n < 0 {
				break
			}
			each(newReport(res.Height, res.Changes[:n]))
			res.Changes = res.Changes[n:]
		}
		each(newReport(res.Height, res.Changes))
		after = res.Height
	}
}

// await makes one Watch request. For more streams than that may name, it asks for all.
func (s *Server) await(ctx context.Context, after int64, ids []string) (res serverv1.WatchResponse, _ error) {
	if len(ids) > types.MaxQueryHeads {
		ids = nil
	}
	err := s.call(ctx, "watch", &serverv1.WatchRequest{After: after, Ids: strings.Join(ids, ",")}, &res)
	return res, err
}

// Listing implements [Source].
func (s *Server) Listing(ctx context.Context, _ int64, prefix, from string) ([]types.StreamHead, string, error) {
	var res serverv1.StreamsResponse
	err := s.call(ctx, "streams", &serverv1.StreamsRequest{Prefix: prefix, Page: []byte(from), Limit: types.MaxQueryHeads}, &res)
	return res.Streams, string(res.Next), err
}

func newReport(height int64, changes []serverv1.Change) Report {
	report := Report{Changes: make(Changes, len(changes))}
	report.add(height, changes)
	return report
}

// LightBlock implements [Source].
func (s *Server) LightBlock(ctx context.Context, height int64, known *cmttypes.ValidatorSet) (*cmttypes.LightBlock, error) {
	req := serverv1.LightBlockRequest{Height: height}
	if known != nil {
		req.KnownValidators = known.Hash()
	}
	var res serverv1.LightBlockResponse
	if err := s.insist(height, func() error { return s.call(ctx, "light_block", &req, &res) }); err != nil {
		return nil, err
	}
	block, err := DecodeLightBlock(&res, known)
	if errors.Is(err, errKeyType) {
		return nil, fmt.Errorf("a validator at height %d has a key of an unknown type: %w", height, err)
	} else if err != nil {
		return nil, &pool.Lie{Reason: fmt.Sprintf("its header for height %d is malformed: %.300q", height, err.Error()), Evidence: res.SignedHeader}
	}
	return block, nil
}

// DecodeLightBlock decodes a light block as a server sends and keeps it. Known may be nil.
func DecodeLightBlock(res *serverv1.LightBlockResponse, known *cmttypes.ValidatorSet) (block *cmttypes.LightBlock, err error) {
	defer func() {
		if r := recover(); r != nil { // CometBFT panics on a total voting power that overflows
			err = fmt.Errorf("%v", r)
		}
	}()
	var header cmtproto.SignedHeader
	var validators cmtproto.ValidatorSet
	if err := cmp.Or(header.Unmarshal(res.SignedHeader), validators.Unmarshal(res.ValidatorSet)); err != nil {
		return nil, err
	}
	if header.Header == nil || header.Commit == nil {
		return nil, errors.New("it has no signed header")
	}
	if slices.ContainsFunc(validators.Validators, func(v *cmtproto.Validator) bool { return v.PubKey.Sum == nil }) {
		return nil, errKeyType
	}
	block = &cmttypes.LightBlock{ValidatorSet: known}
	if block.SignedHeader, err = cmttypes.SignedHeaderFromProto(&header); err != nil {
		return nil, err
	}
	if known != nil && bytes.Equal(known.Hash(), block.ValidatorsHash) {
		return block, nil
	}
	block.ValidatorSet, err = cmttypes.ValidatorSetFromProto(&validators)
	return block, err
}
