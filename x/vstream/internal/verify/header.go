package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cometbft/cometbft/light"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

// ErrTrustExpired means that the newest trusted header is too old to vouch for another.
var ErrTrustExpired = errors.New("trust has expired")

// ErrFuture is a header that is valid, but later than this machine's clock allows.
var ErrFuture = errors.New("the header is from the future")

var errTooFar = errors.New("too few trusted validators signed")

// maxSkipFetches bounds the headers that one verification may fetch. An honest
// chain needs a few for each time that its validators were mostly replaced.
const maxSkipFetches = 2000

// rules are the light client's parameters.
type rules struct {
	chainID        string
	trustingPeriod time.Duration
	clockDrift     time.Duration
	now            func() time.Time
}

func (r rules) checkUnexpired(trusted *cmttypes.LightBlock) error {
	if !light.HeaderExpired(trusted.SignedHeader, r.trustingPeriod, r.now()) {
		return nil
	}
	return fmt.Errorf("%w: the trusted header at height %d is from %s, beyond the trusting period of %s; set a newer trust root",
		ErrTrustExpired, trusted.Height, trusted.Time.Format(time.RFC3339), r.trustingPeriod)
}

func (r rules) early(block *cmttypes.LightBlock) bool {
	return !block.Time.Before(r.now().Add(r.clockDrift))
}

// step checks one header against an earlier, trusted one. errTooFar asks for a
// header in between.
func (r rules) step(trusted, untrusted *cmttypes.LightBlock) (err error) {
	defer recoverAs(&err)
	if err := r.checkUnexpired(trusted); err != nil {
		return err
	}
	// The clock is checked last, as a wrong one here must not make a liar of the source.
	const anyDrift = 100 * 365 * 24 * time.Hour
	err = light.Verify(trusted.SignedHeader, trusted.ValidatorSet, untrusted.SignedHeader, untrusted.ValidatorSet,
		r.trustingPeriod, r.now(), anyDrift, light.DefaultTrustLevel)
	if _, ok := errors.AsType[light.ErrNewValSetCantBeTrusted](err); ok {
		// Bisecting toward a header that its own validators did not sign is wasted work.
		commit := untrusted.Commit
		if err := untrusted.ValidatorSet.VerifyCommitLight(r.chainID, commit.BlockID, untrusted.Height, commit); err != nil {
			return err
		}
		return errTooFar
	}
	if _, ok := errors.AsType[light.ErrOldHeaderExpired](err); ok {
		return r.checkUnexpired(trusted)
	}
	if err == nil && r.early(untrusted) {
		return fmt.Errorf("%w: height %d has the time %s, which is %s from now; check this machine's clock",
			ErrFuture, untrusted.Height, untrusted.Time.Format(time.RFC3339), untrusted.Time.Sub(r.now()).Round(time.Second))
	}
	return err
}

// Fetch returns a well-formed light block of a chain at a height, which nothing vouches for.
func Fetch(ctx context.Context, from source.Source, chainID string, height int64, known *cmttypes.ValidatorSet) (*cmttypes.LightBlock, error) {
	return rules{chainID: chainID}.fetch(ctx, from, height, known)
}

// fetch returns a well-formed light block of our chain at the height.
func (r rules) fetch(ctx context.Context, from source.Source, height int64, known *cmttypes.ValidatorSet) (*cmttypes.LightBlock, error) {
	block, err := from.LightBlock(ctx, height, known)
	if err != nil {
		return nil, err
	}
	if err := r.checkForm(block, height); err != nil {
		return nil, headerLie(block, "its header for height %d is malformed: %.300q", height, err.Error())
	}
	return block, nil
}

func (r rules) checkForm(block *cmttypes.LightBlock, height int64) (err error) {
	defer recoverAs(&err)
	if err := block.ValidateBasic(r.chainID); err != nil {
		return err
	}
	if block.Height != height {
		return fmt.Errorf("it is for height %d", block.Height)
	}
	return nil
}

// skip verifies target from a trusted header below it, fetching headers in between
// where the validators changed too much. Only the copies that were checked are ever
// used, so a source gains nothing by answering one height in two ways.
func (r rules) skip(ctx context.Context, from source.Source, trusted, target *cmttypes.LightBlock) error {
	pending := []*cmttypes.LightBlock{target}
	for fetches := 0; len(pending) > 0; {
		next := pending[len(pending)-1]
		switch err := r.step(trusted, next); {
		case err == nil:
			trusted, pending = next, pending[:len(pending)-1]
		case errors.Is(err, ErrTrustExpired):
			return pool.Fatal(err)
		case errors.Is(err, ErrFuture):
			return err
		case !errors.Is(err, errTooFar):
			return headerLie(next, "its header at height %d does not follow from the trusted one at height %d: %.300q",
				next.Height, trusted.Height, err.Error())
		case fetches == maxSkipFetches:
			return fmt.Errorf("height %d is not verified after %d headers; set a newer trust root", target.Height, fetches)
		default:
			fetches++
			middle, err := r.fetch(ctx, from, trusted.Height+(next.Height-trusted.Height)/2, trusted.ValidatorSet)
			if err != nil {
				return err
			}
			pending = append(pending, middle)
		}
	}
	return nil
}

func headerLie(block *cmttypes.LightBlock, format string, args ...any) *pool.Lie {
	evidence, _ := encodeBlock(block) // a malformed block may have no encoding
	return &pool.Lie{Reason: fmt.Sprintf(format, args...), Evidence: evidence}
}

func encodeBlock(block *cmttypes.LightBlock) (raw []byte, err error) {
	defer recoverAs(&err)
	message, err := block.ToProto()
	if err != nil {
		return nil, err
	}
	return message.Marshal()
}

// decodeBlock returns a well-formed light block of a chain, or of any if its ID is empty.
func decodeBlock(raw []byte, chainID string) (block *cmttypes.LightBlock, err error) {
	defer recoverAs(&err)
	var message cmtproto.LightBlock
	if err := message.Unmarshal(raw); err != nil {
		return nil, err
	}
	if block, err = cmttypes.LightBlockFromProto(&message); err != nil {
		return nil, err
	}
	return block, block.ValidateBasic(cmp.Or(chainID, message.GetSignedHeader().GetHeader().GetChainID()))
}
