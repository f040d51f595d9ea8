package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cometbft/cometbft/light"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

// crossCheck compares a verified header with what others have at its height, to
// notice validators who signed two chains. The other sources are asked in passing.
// If there are witnesses, one of them must confirm it.
func (l *Light) crossCheck(ctx context.Context, from *source.Endpoint, trusted, block *cmttypes.LightBlock) error {
	holder := from.Name()
	if block == trusted {
		holder = "an earlier run"
	}
	compare := func(ctx context.Context, e *source.Endpoint) error {
		other, err := l.fetch(ctx, e.Source, block.Height, block.ValidatorSet)
		if err != nil || bytes.Equal(other.Hash(), block.Hash()) {
			return err
		}
		if err := l.checkRival(ctx, e, trusted, other); err != nil {
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.recordConflict(signed{e.Name(), other}, signed{holder, block})
		return pool.Fatal(l.conflict)
	}

	others := slices.DeleteFunc(l.pool.Sources(), func(e *source.Endpoint) bool { return e == from && block != trusted || !e.Healthy() })
	_ = l.pool.InPassing(ctx, others, compare) // a conflict is recorded, and nothing else matters here

	witnesses := l.pool.Witnesses()
	if len(witnesses) == 0 {
		return nil
	}
	err := pool.Retry(ctx, l.opts.WitnessTimeout, func() error { return l.pool.Each(ctx, witnesses, compare) })
	if unavailable, ok := errors.AsType[*pool.Unavailable](err); ok {
		return pool.Behindf("no witness confirms its header at height %d (%s)", block.Height, strings.Join(unavailable.Reasons, "; "))
	} else if err != nil {
		return pool.Fatal(err)
	}
	return nil
}

// checkRival verifies a header that differs from ours at its height. The trusted header
// that ours came from may itself be on the other side of the fork, or be ours, so
// the root is tried too: the last that was taken, if trust was renewed.
func (l *Light) checkRival(ctx context.Context, e *source.Endpoint, trusted, rival *cmttypes.LightBlock) (err error) {
	if trusted.Height < rival.Height {
		err = l.skip(ctx, e.Source, trusted, rival)
	} else if err = l.signedByBoth(trusted.ValidatorSet, rival); err != nil {
		err = headerLie(rival, "its header at height %d is not the trusted one: %.300q", rival.Height, err.Error())
	}
	if root := cmp.Or(l.renewal.root.Load(), l.Root()); errors.Is(err, pool.ErrLie) && root.Height < trusted.Height && l.checkUnexpired(root) == nil {
		return l.skip(ctx, e.Source, root, rival)
	}
	return err
}

// signedByBoth checks that a header's own validators signed it, and enough of another set.
func (r rules) signedByBoth(others *cmttypes.ValidatorSet, block *cmttypes.LightBlock) (err error) {
	defer recoverAs(&err)
	if err := others.VerifyCommitLightTrusting(r.chainID, block.Commit, light.DefaultTrustLevel); err != nil {
		return err
	}
	return block.ValidatorSet.VerifyCommitLight(r.chainID, block.Commit.BlockID, block.Height, block.Commit)
}
