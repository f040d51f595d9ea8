package reader

import (
	"context"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
)

// Log proves the log's head in a state that was just read, asking each source once. On a
// chain of format 1 the log is nil.
func (r *Reader) Log(ctx context.Context, state *State) (log *journal.Log, proof source.Proof, err error) {
	err = r.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) (err error) {
		switch proof, err = e.Source.ProveLog(ctx, state.Height); {
		case err == nil && state.Header != nil:
			log, err = verify.Log(state.Header.AppHash, proof)
		case err == nil && len(proof.Value) > 0:
			log, err = journal.DecodeLog(proof.Value)
		}
		return err
	})
	return log, proof, err
}
