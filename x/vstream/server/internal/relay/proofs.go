package relay

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Proofs returns the proofs of a few streams' keys at a height. Those that are not cached
// are fetched together. Recent ones are checked first, so that a node which lies does not
// make a liar of the server.
func (r *Relay) Proofs(ctx context.Context, height int64, keys []string) ([]serverv1.Proof, error) {
	if err := r.provable(ctx, height); err != nil {
		return nil, err
	}
	name := func(key string) string { return fmt.Sprint("proof of ", key, " at ", height) }
	proofs := make([]serverv1.Proof, len(keys))
	var lacking []string
	var places []int
	for i, key := range keys {
		if cached, ok := r.cache.Get(name(key)); ok {
			proofs[i] = cached.(serverv1.Proof)
		} else {
			lacking, places = append(lacking, key), append(places, i)
		}
	}
	if len(lacking) == 0 {
		return proofs, nil
	}
	fetched, err := once(ctx, r, fmt.Sprintf("proofs of %q at %d", lacking, height), func(ctx context.Context) (messages []serverv1.Proof, _ error) {
		var fetched []source.Proof
		err := r.ask(ctx, func(ctx context.Context, n *source.Node) (err error) {
			fetched, err = n.ProveKeys(ctx, height, lacking)
			header := r.verified(height + 1)
			for i := 0; i < len(fetched) && err == nil && header != nil; i++ {
				err = verify.Proof(header.AppHash, lacking[i], fetched[i])
			}
			return err
		})
		for i := 0; i < len(fetched) && err == nil; i++ {
			message, key := proofMessage(fetched[i]), name(lacking[i])
			messages = append(messages, message)
			r.cache.Add(key, message, len(key)+message.Size())
		}
		return messages, err
	})
	for i, proof := range fetched {
		proofs[places[i]] = proof
	}
	return proofs, err
}

// Log returns the proof of the log's head at a height, or of its absence.
func (r *Relay) Log(ctx context.Context, height int64) (serverv1.Proof, error) {
	if err := r.provable(ctx, height); err != nil {
		return serverv1.Proof{}, err
	}
	return shared(ctx, r, fmt.Sprint("log at ", height), func(ctx context.Context) (serverv1.Proof, int, error) {
		var fetched source.Proof
		err := r.ask(ctx, func(ctx context.Context, n *source.Node) (err error) {
			fetched, err = n.ProveLog(ctx, height)
			if header := r.verified(height + 1); err == nil && header != nil {
				_, err = verify.Log(header.AppHash, fetched)
			}
			return err
		})
		message := proofMessage(fetched)
		return message, message.Size(), err
	})
}

func (r *Relay) provable(ctx context.Context, height int64) error {
	if height < reader.FirstProvableHeight {
		return status.Errorf(codes.NotFound, "no state below height %d can be proved", reader.FirstProvableHeight)
	}
	return r.reach(ctx, height)
}

func proofMessage(proof source.Proof) serverv1.Proof {
	message := serverv1.Proof{Value: proof.Value}
	for _, op := range proof.Ops.GetOps() {
		message.Ops = append(message.Ops, serverv1.ProofOp(op))
	}
	return message
}
