package source

import (
	"context"
	"sync/atomic"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

// Behind one address there may be several machines, taking turns, of which only some
// have old history. So what is absent is asked for so many times, and more often once
// an address has both denied and given something.
const (
	tries         = 8
	balancedTries = 24
)

// remote is what nodes and servers share: an address that may be a load balancer's.
type remote struct {
	*transport.Client
	claimed  atomic.Int64 // the height that it last named
	balanced atomic.Bool

	heads  batcher[bool, Report]   // by whether the answer must be fresh
	proofs batcher[int64, []Proof] // by height
}

func absent(err error) bool { return transport.MeaningOf(err) == transport.Absent }

func tooLarge(err error) bool { return transport.MeaningOf(err) == transport.TooLarge }

// passed reports whether the source is beyond a height, or has not named its own.
func (r *remote) passed(height int64) bool {
	claimed := r.claimed.Load()
	return claimed == 0 || height < claimed
}

// again reports whether to ask once more for what was absent so many times.
func (r *remote) again(denials int) bool {
	if denials == tries/2 {
		r.Close() // some balancers choose for each connection
	}
	return denials < tries || r.balanced.Load() && denials < balancedTries
}

// insist repeats a question about a height while the answer is that it is absent.
// Height 0 is one that the source has passed.
func (r *remote) insist(height int64, ask func() error) error {
	err := ask()
	for denials := 1; absent(err); denials++ {
		if !r.passed(height) || !r.again(denials) {
			return r.lacks(height, err)
		}
		err = ask()
		r.balanced.CompareAndSwap(false, err == nil)
	}
	return err
}

// lacks puts an answer that a height is absent in the pool's terms. The same words stand
// for one that is pruned, one that is to come, and a block that is still executing.
func (r *remote) lacks(height int64, answer error) error {
	if r.passed(height) {
		return pool.Missingf("%v", answer)
	}
	return pool.Behindf("it is at height %d: %v", r.claimed.Load(), answer)
}

// proveTogether merges the calls for one height into batches of some size.
func (r *remote) proveTogether(ctx context.Context, height int64, ids []string, size int, prove func(context.Context, int64, []string) ([]Proof, error)) ([]Proof, error) {
	all, offset, err := r.proofs.join(ctx, height, ids, size, func(ctx context.Context, ids []string) ([]Proof, error) { return prove(ctx, height, ids) })
	if err != nil {
		return nil, err
	}
	return all[offset : offset+len(ids)], nil
}
