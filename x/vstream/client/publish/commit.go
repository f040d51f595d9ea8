package publish

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	errorsmod "cosmossdk.io/errors"

	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// resendInterval paces the repeats of a transaction, which a mempool may have lost.
	resendInterval = 2 * time.Second
	// maxFailures bounds the attempts that fail in a block, since each costs its fee.
	maxFailures = 3
)

// batch is the work of getting a request's first values into a block. It may sign
// several transactions, but all name the same first sequence, so only one can succeed.
type batch struct {
	*Stream
	request

	settled  int64                  // the last height at which the values were seen to be unpublished
	account  *authtypes.BaseAccount // at that height
	sent     []*signedTx            // those that may be in a block above it, or get into one
	current  *signedTx              // the one that is waited for
	searched int64                  // none of sent has succeeded up to this height
	failure  *outcome               // found by the search, and not yet dealt with

	offered atomic.Bool // a transaction has been sent, or is being

	accountSequence uint64 // the next that the mempool takes
	maxValues       int
	failures        int
	refusedAt       int64 // the height of the first refusal that might pass
}

// commit gets one transaction committed, and returns how many values it took.
func (s *Stream) commit(ctx context.Context, r request) (int, error) {
	b := &batch{Stream: s, request: r, maxValues: len(r.values)}
	var won *outcome
	err := s.publisher.node.Persist(ctx, s.publisher.config.Timeout, b.offered.Load, func(ctx context.Context) (err error) {
		if won, err = b.settle(ctx); won != nil || err != nil {
			return err
		}
		return b.send(ctx)
	})
	switch {
	case err == nil:
		s.sequence.Store(won.sequence)
		s.resuming = false
		return won.tx.count, nil
	case slices.ContainsFunc(b.sent, func(tx *signedTx) bool { return tx.inFlight }):
		return 0, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return 0, err
}

// nodeHeight refuses to go back, as a load balancer may.
func (s *Stream) nodeHeight(ctx context.Context) (int64, error) {
	height, err := s.publisher.node.Height(ctx)
	if err != nil {
		return 0, err
	}
	if height < max(s.height, 1) {
		return 0, fmt.Errorf("the node is at height %d, and has yet to reach %d", height, max(s.height, 1))
	}
	s.height = height
	return height, nil
}

// settle finds out what the newest blocks did. It returns the outcome of a
// transaction that succeeded, or nothing if the values are still to be published.
func (b *batch) settle(ctx context.Context) (*outcome, error) {
	node := b.publisher.node
	height, err := b.nodeHeight(ctx)
	if err != nil || height == b.settled && b.account != nil {
		return nil, err
	}
	head, err := node.head(ctx, b.id, height)
	if err != nil {
		return nil, err
	}
	account, err := node.Account(ctx, b.publisher.signer, height)
	if err != nil {
		return nil, err
	}

	// A transaction whose account sequence is used up has had its only chance.
	spent := func(tx *signedTx) bool { return tx.accountSequence < account.Sequence }
	moved := head.Sequence != b.Sequence()
	if len(b.sent) > 0 && moved || slices.ContainsFunc(b.sent, spent) {
		if won, err := b.search(ctx, height); won != nil || err != nil {
			return won, err
		}
	}
	if moved {
		b.sent = nil
		return nil, pool.Fatal(fmt.Errorf("%w: %s is at sequence %d, and this publisher left it at %d",
			ErrConflict, b.id, head.Sequence, b.Sequence()))
	}
	if head.EndState == types.EndStateFinished || head.EndState == types.EndStateFailed {
		return nil, pool.Fatal(types.ErrStreamEnded.Wrapf("%s took its last entry at sequence %d", b.id, head.Sequence))
	}

	b.settled, b.searched = height, height
	b.account, b.accountSequence = account, account.Sequence
	b.sent = slices.DeleteFunc(b.sent, spent)
	if b.current != nil && spent(b.current) {
		b.current = nil
	}
	if failure := b.failure; failure != nil {
		b.failure = nil
		return nil, b.failed(failure)
	}
	return nil, nil
}

// failed decides whether to try again after a transaction failed in its block.
func (b *batch) failed(o *outcome) error {
	err := fmt.Errorf("transaction %X failed at height %d: %w", o.tx.hash, o.height, o.err)
	b.failures++
	// The next simulation knows of lowered params, and names a cause that has lasted.
	curable := errorsmod.IsOf(o.err, sdkerrors.ErrOutOfGas, types.ErrCellFull) || errors.Is(o.err, errNoResults)
	if !curable || b.failures >= maxFailures {
		return pool.Fatal(err)
	}
	return err
}

// send sees to it that a transaction is in the mempool.
func (b *batch) send(ctx context.Context) error {
	if b.current == nil {
		tx, err := b.build(ctx)
		if err != nil {
			return b.judge(err, nil)
		}
		b.current, b.sent = tx, append(b.sent, tx)
	}
	tx := b.current
	if time.Since(tx.accepted) < resendInterval {
		return txnode.ErrWaiting
	}

	b.offered.Store(true)
	arrived, err := b.publisher.node.Broadcast(ctx, tx.bytes)
	tx.inFlight = tx.inFlight || arrived
	switch _, refused := errors.AsType[*txnode.Refusal](err); {
	case err == nil:
		tx.accepted = time.Now()
		return txnode.ErrWaiting
	case refused, txnode.TooLarge(err):
	case txnode.Withheld(err) && !tx.inFlight:
		return pool.Fatal(fmt.Errorf("the provider takes no transactions: %w", err))
	default:
		return err
	}

	if expected, ok := expectedSequence(err); ok && tx.inFlight && expected > tx.accountSequence {
		tx.accepted = time.Now() // this or another transaction has its place, and a block will tell
		return txnode.ErrWaiting
	}
	// It stays in sent: a balancer that repeats requests may have got it in elsewhere.
	b.current, tx.bytes = nil, nil
	return b.judge(err, tx)
}

// judge decides what follows from an error in building a transaction, or in sending tx.
func (b *batch) judge(err error, tx *signedTx) error {
	var refused *txnode.Refusal
	if expected, ok := expectedSequence(err); ok {
		// The account has other transactions in the mempool, or had.
		b.accountSequence = max(expected, b.account.Sequence)
		return fmt.Errorf("%w: %w", txnode.ErrWaiting, err)
	}
	switch {
	case tx != nil && txnode.TooLarge(err):
		return b.shrinkBytes(tx.count, err)
	case !errors.As(err, &refused):
		return err
	case errorsmod.IsOf(err, types.ErrWrongSequence, types.ErrStreamExists, types.ErrStreamEnded):
		// The simulation saw another height than settle did.
		return fmt.Errorf("%w: %w", txnode.ErrWaiting, err)
	case errors.Is(err, sdkerrors.ErrMempoolIsFull):
		return err
	case errors.Is(err, sdkerrors.ErrInsufficientFee):
		return pool.Fatal(fmt.Errorf("%w; set gas prices that the node accepts", err))
	case refused.Codespace == types.ModuleName, errors.Is(err, sdkerrors.ErrInsufficientFunds):
		return pool.Fatal(err)
	case b.refusedAt != 0 && b.settled > b.refusedAt+1:
		return pool.Fatal(err)
	case b.refusedAt == 0:
		// Until its first block, a restarted node refuses even a good signature.
		b.refusedAt = b.settled
	}
	return err
}

var sequenceMismatch = regexp.MustCompile(`account sequence mismatch, expected (\d+)`)

// expectedSequence reads the account sequence that a node wants, which it tells in no other way.
func expectedSequence(err error) (uint64, bool) {
	match := sequenceMismatch.FindStringSubmatch(err.Error())
	if match == nil || !errors.Is(err, sdkerrors.ErrWrongSequence) {
		return 0, false
	}
	expected, err := strconv.ParseUint(match[1], 10, 64)
	return expected, err == nil
}
