package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	cmttypes "github.com/cometbft/cometbft/types"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vstream-zone/vstream/x/vstream/internal/serverrpc"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// firstPageBytes keeps the first page of history small, for readers that stop early.
const firstPageBytes = 32 << 10

// server is a stream server. It is trusted no more than a node.
type server struct{ rpc *serverrpc.Client }

// NewServer returns the source for a stream server's HTTP address. The timeout is for each request.
func NewServer(address string, timeout time.Duration) (Source, error) {
	rpc, err := serverrpc.New(address, timeout)
	if err != nil {
		return nil, err
	}
	return server{rpc}, nil
}

type unhurriedKey struct{}

// Unhurried marks reads that will be repeated when there is news. A server answers
// their Heads from its cache, without asking its node for the newest height.
func Unhurried(ctx context.Context) context.Context {
	return context.WithValue(ctx, unhurriedKey{}, true)
}

func (s server) Name() string { return s.rpc.String() }
func (s server) Close()       { s.rpc.Close() }

// asMissing turns a server's "not found" into [ErrMissing].
func asMissing(err error) error {
	if serverrpc.IsNotFound(err) {
		return Missingf("%v", err)
	}
	return err
}

func (s server) ChainID(ctx context.Context) (string, error) {
	var res serverv1.StatusResponse
	if err := s.rpc.Call(ctx, "status", &serverv1.StatusRequest{}, &res); err != nil {
		return "", err
	}
	if res.ChainId == "" {
		return "", fmt.Errorf("it does not know its chain yet: %.300q", res.Problem)
	}
	return res.ChainId, nil
}

func (s server) Heads(ctx context.Context, ids []string) (Report, error) {
	report := Report{Changes: make(map[string]Change, len(ids))}
	for first := true; first || len(ids) > 0; first = false {
		n := min(len(ids), types.MaxQueryHeads)
		var res serverv1.HeadsResponse
		if err := s.rpc.Call(ctx, "heads", &serverv1.HeadsRequest{Ids: ids[:n], Fresh: first && ctx.Value(unhurriedKey{}) == nil}, &res); err != nil {
			return Report{}, err
		}
		report.add(res.Height, res.Heads)
		ids = ids[n:]
	}
	return report, nil
}

func (r *Report) add(height int64, changes []serverv1.Change) {
	r.Height = height
	for _, change := range changes {
		r.Changes[change.Stream] = Change{Height: change.Height, Sequence: change.Sequence}
	}
}

func (s server) Watch(ctx context.Context, each func(Report)) error {
	for after := int64(0); ; {
		asked := time.Now()
		var res serverv1.WatchResponse
		if err := s.rpc.Call(ctx, "watch", &serverv1.WatchRequest{After: after}, &res); err != nil {
			return err
		}
		if res.Height <= after {
			if time.Since(asked) < time.Second {
				return errors.New("it does not wait for blocks")
			}
			continue
		}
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

func newReport(height int64, changes []serverv1.Change) Report {
	report := Report{Changes: make(map[string]Change, len(changes))}
	report.add(height, changes)
	return report
}

func (s server) LightBlock(ctx context.Context, height int64, known *cmttypes.ValidatorSet) (*cmttypes.LightBlock, error) {
	req := serverv1.LightBlockRequest{Height: height}
	if known != nil {
		req.KnownValidators = known.Hash()
	}
	var res serverv1.LightBlockResponse
	if err := s.rpc.Call(ctx, "light_block", &req, &res); err != nil {
		return nil, asMissing(err)
	}
	block, err := decodeLightBlock(&res, known)
	if err != nil {
		return nil, &Lie{Reason: fmt.Sprintf("its header for height %d is malformed: %.300q", height, err.Error()), Evidence: res.SignedHeader}
	}
	return block, nil
}

func decodeLightBlock(res *serverv1.LightBlockResponse, known *cmttypes.ValidatorSet) (block *cmttypes.LightBlock, err error) {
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
	block = &cmttypes.LightBlock{ValidatorSet: known}
	if block.SignedHeader, err = cmttypes.SignedHeaderFromProto(&header); err != nil {
		return nil, err
	}
	if known == nil || !bytes.Equal(known.Hash(), block.ValidatorsHash) {
		block.ValidatorSet, err = cmttypes.ValidatorSetFromProto(&validators)
	}
	return block, err
}

func (s server) Prove(ctx context.Context, height int64, ids []string) ([]Proof, error) {
	proofs := make([]Proof, 0, len(ids))
	for len(ids) > 0 {
		asked := ids[:min(len(ids), serverrpc.MaxProofIDs)]
		var res serverv1.ProofsResponse
		if err := s.rpc.Call(ctx, "proofs", &serverv1.ProofsRequest{Height: height, Ids: asked}, &res); err != nil {
			return nil, asMissing(err)
		}
		if len(res.Proofs) == 0 || len(res.Proofs) > len(asked) {
			return nil, fmt.Errorf("it sent %d proofs for %d streams", len(res.Proofs), len(asked))
		}
		for _, proof := range res.Proofs {
			ops := new(cmtcrypto.ProofOps)
			for _, op := range proof.Ops {
				ops.Ops = append(ops.Ops, cmtcrypto.ProofOp(op))
			}
			proofs = append(proofs, Proof{Value: proof.Value, Ops: ops})
		}
		ids = ids[len(res.Proofs):]
	}
	return proofs, nil
}

func (s server) Older(ctx context.Context, link Link, after uint64, readAhead int) iter.Seq2[*types.StreamCell, error] {
	return func(yield func(*types.StreamCell, error) bool) {
		largest := uint32(min(max(readAhead, 1), serverrpc.MaxHistoryBytes))
		req := serverv1.HistoryRequest{Stream: link.Stream, Sequence: link.Sequence, Until: after + 1, MaxBytes: min(firstPageBytes, largest)}
		for {
			page, err := s.rpc.Post(ctx, "history", &req)
			if err != nil {
				yield(nil, asMissing(err))
				return
			}
			for first := true; first || len(page) > 0; first = false {
				var cell *types.StreamCell
				cell, page, err = nextCell(link.Stream, page)
				if err == nil && !Holds(cell, req.Sequence) {
					err = Missingf("it did not send sequence %d of %s", req.Sequence, link.Stream)
				}
				if err != nil {
					yield(nil, err)
					return
				}
				if req.Sequence = cell.Prior.GetSequence(); !yield(cell, nil) || req.Sequence <= after || cell.Prior.Stream != link.Stream {
					return
				}
			}
			req.MaxBytes = min(8*req.MaxBytes, largest)
		}
	}
}

// nextCell decodes the first cell of a HistoryResponse, or nil if there is none. Taking
// one at a time keeps a page of countless tiny ones from filling memory.
func nextCell(id string, page []byte) (cell *types.StreamCell, rest []byte, err error) {
	for len(page) > 0 {
		field, kind, n := protowire.ConsumeField(page)
		if n < 0 {
			return nil, nil, fmt.Errorf("the reply to history is malformed: %w", protowire.ParseError(n))
		}
		if field == 1 && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(page)
			raw, _ := protowire.ConsumeBytes(page[tag:])
			cell, err = DecodeCell(id, raw)
			return cell, page[n:], err
		}
		page = page[n:]
	}
	return nil, nil, nil
}

func (s server) Locate(ctx context.Context, id string, sequence uint64) (int64, error) {
	for cell, err := range s.Older(ctx, Link{Stream: id, Sequence: sequence}, sequence-1, 0) {
		return cell.GetHeight(), err
	}
	return 0, Missingf("it does not have sequence %d of %s", sequence, id)
}
