package source

import (
	"context"
	"errors"
	"fmt"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Prove implements [Source].
func (s *Server) Prove(ctx context.Context, height int64, ids []string) ([]Proof, error) {
	return s.proveTogether(ctx, height, ids, MaxProofIDs, func(ctx context.Context, height int64, ids []string) ([]Proof, error) {
		return s.proveEach(ctx, ids, func(ids []string) *serverv1.ProofsRequest { return &serverv1.ProofsRequest{Height: height, Ids: ids} })
	})
}

// ProveKeys implements [Source].
func (s *Server) ProveKeys(ctx context.Context, height int64, keys []string) ([]Proof, error) {
	proofs, err := s.proveEach(ctx, keys, func(keys []string) *serverv1.ProofsRequest {
		return &serverv1.ProofsRequest{Height: height, Keys: keys}
	})
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Answer.From == transport.StreamServer && e.Answer.Code == int(codes.InvalidArgument) {
		return nil, pool.Missingf("it cannot prove a list complete: upgrade the server, or add a node")
	}
	return proofs, err
}

// proveEach asks for any number of proofs, in requests that go side by side.
func (s *Server) proveEach(ctx context.Context, keys []string, request func([]string) *serverv1.ProofsRequest) ([]Proof, error) {
	proofs := make([]Proof, len(keys))
	group, ctx := errgroup.WithContext(ctx)
	for start := 0; start < len(keys); start += MaxProofIDs {
		end := min(start+MaxProofIDs, len(keys))
		group.Go(func() error {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case s.proving <- struct{}{}:
				defer func() { <-s.proving }()
				return s.fill(ctx, proofs[start:end], keys[start:end], request)
			}
		})
	}
	return proofs, group.Wait()
}

// fill gets a proof for each key, though an answer may hold only the first few.
func (s *Server) fill(ctx context.Context, proofs []Proof, keys []string, request func([]string) *serverv1.ProofsRequest) error {
	for size := len(keys); len(keys) > 0; {
		asked := keys[:min(len(keys), size)]
		req, res := request(asked), new(serverv1.ProofsResponse)
		err := s.insist(req.Height, func() error { return s.call(ctx, "proofs", req, res) })
		if tooLarge(err) && len(asked) > 1 {
			size = len(asked) / 2
			continue
		} else if err != nil {
			return err
		}
		if len(res.Proofs) == 0 || len(res.Proofs) > len(asked) {
			return fmt.Errorf("it sent %d proofs for %d streams", len(res.Proofs), len(asked))
		}
		for i, proof := range res.Proofs {
			if proofs[i] = proofOf(proof); proof.Size() > proofReply {
				return fmt.Errorf("it sent a proof of %d bytes, which is more than two cells take", proof.Size())
			}
		}
		proofs, keys = proofs[len(res.Proofs):], keys[len(res.Proofs):]
	}
	return nil
}

func proofOf(message serverv1.Proof) Proof {
	ops := new(cmtcrypto.ProofOps)
	for _, op := range message.Ops {
		ops.Ops = append(ops.Ops, cmtcrypto.ProofOp(op))
	}
	return Proof{Value: message.Value, Ops: ops}
}
