package txnode

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	errorsmod "cosmossdk.io/errors"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/internal/transport"
)

const (
	// indexDelay is how far a node's transaction index may be behind its blocks.
	indexDelay = 5 * time.Second
	// maxSetbacks is how often a node that answers other questions may fail at one, before
	// another way is taken.
	maxSetbacks = 5
	// largeAttempts is the size from which blocks are worth avoiding.
	largeAttempts = 128 << 10
)

// Fate is what became of a parcel. After any but Pending, it can get into no later block.
type Fate int

// The fates.
const (
	Pending   Fate = iota
	Committed      // it succeeded
	Failed         // in its block, and paid its fee
	Unread         // it may have succeeded, but only the chain's state can tell
	Dropped        // it expired, or another transaction took its account sequence
	Refused        // no mempool takes it
)

// Parcel is some messages on their way into a block.
type Parcel struct {
	Fate   Fate
	Expiry int64 // the last block that may include it
	// Err says why it was refused or failed. For a failure, it wraps the result's [*Refusal].
	Err error
	// Height and Result are those of its block, as far as the nodes give them.
	Height int64
	Result *Result
	// Others are the transactions of others in that block, if the result is missing.
	Others [][]byte
	// Unindexed means that it was looked for in an index, which lacks it but may only be late.
	Unindexed bool

	msgs     []sdk.Msg
	gas      uint64
	attempts []attempt // those whose account sequence is not used up
	sent     bool      // a mempool may have taken an attempt
	placed   bool      // one said so lately
	unread   bool
}

// attempt is one signing of a parcel.
type attempt struct {
	hash      [sha256.Size]byte
	signature string // in base64
	size      int
	sequence  uint64
	arrived   bool // a mempool may have taken it
}

// MaySucceed reports whether the parcel has succeeded, or still can without another Offer.
func (p *Parcel) MaySucceed() bool {
	return p.Fate == Committed || p.Fate == Unread || p.Fate == Pending && p.sent
}

func (p *Parcel) inMempool() bool {
	return slices.ContainsFunc(p.attempts, func(a attempt) bool { return a.arrived })
}

// conclude gives the fate of a parcel that was not seen to succeed, and no longer can.
func (p *Parcel) conclude() {
	switch {
	case p.unread:
		p.Fate = Unread
	case p.Err != nil:
		p.Fate = Failed
	default:
		p.Fate = Dropped
	}
}

// record notes what an attempt did in a block.
func (p *Parcel) record(hash [sha256.Size]byte, height int64, result *Result) {
	switch {
	case p.Fate == Committed:
	case result.Err == nil:
		p.Fate, p.Err, p.Height, p.Result = Committed, nil, height, result
	case errorsmod.IsOf(result.Err, sdkerrors.ErrTxTimeoutHeight, sdkerrors.ErrWrongSequence):
		// A proposer may include what it need not have. That costs nothing, and uses no sequence.
	default:
		p.Err, p.Result = fmt.Errorf("transaction %X failed at height %d: %w", hash, height, result.Err), result
	}
}

// search is how far the blocks have been looked through. After an error it goes on from there.
type search struct {
	height       int64
	setbacks     int
	missingSince time.Time // from an index
}

// Advance finds out what the newest blocks did, and gives the parcels their fates.
func (s *Sender) Advance(ctx context.Context) error {
	defer s.dropDecided()
	height, err := s.chain.Height(ctx)
	if err != nil || height == s.height {
		return err
	}
	account, err := s.chain.Account(ctx, s.address, height)
	if err != nil {
		return err
	}
	// An attempt whose account sequence is used up has had its only chance.
	spent := func(a attempt) bool { return a.sequence < account.Sequence }
	if slices.ContainsFunc(s.pending, func(p *Parcel) bool { return slices.ContainsFunc(p.attempts, spent) }) {
		if !s.searchResults(ctx, height, account.Sequence) {
			err = s.searchBlocks(ctx, height)
		}
		if s.declined(err) {
			err = s.searchIndex(ctx, spent)
		}
		if err != nil {
			return err
		}
	}

	expired := false
	for _, p := range s.pending {
		p.attempts = slices.DeleteFunc(p.attempts, spent)
		if p.Fate == Pending && (height >= p.Expiry || (p.sent || p.Err != nil) && !p.inMempool()) {
			p.conclude()
			expired = expired || p.Fate == Dropped && height >= p.Expiry
		}
	}
	if account.Sequence != s.committed {
		s.waiting, s.life = moment{height, time.Now()}, max(s.life-s.life/8, shortestLife)
	}
	if expired {
		s.life, s.next = min(2*s.life, longestLife), 0
	}
	s.height, s.search = height, search{height: height}
	s.template.AccountNumber, s.committed, s.next = account.AccountNumber, account.Sequence, max(s.next, account.Sequence)
	return nil
}

// declined reports whether to take another way after an error, rather than ask again.
func (s *Sender) declined(err error) bool {
	e, ok := errors.AsType[*transport.Error](err)
	if !ok || e.Meaning == transport.Absent {
		return false
	}
	s.search.setbacks++
	return Withheld(err) || e.Answer.Status != 0 && e.Answer.Status < http.StatusInternalServerError || s.search.setbacks > maxSetbacks
}

// searchResults spares fetching large attempts back in their blocks. It finds them by the events in
// which the SDK names a transaction's account sequence and signature, and reports whether those
// have shown what used each sequence below next.
func (s *Sender) searchResults(ctx context.Context, height int64, next uint64) bool {
	type found struct {
		parcel *Parcel
		hash   [sha256.Size]byte
	}
	ours, size, lastExpiry := map[[2]string]found{}, 0, int64(0)
	for _, p := range s.pending {
		lastExpiry = max(lastExpiry, p.Expiry)
		for _, a := range p.attempts {
			ours[[2]string{fmt.Sprint(s.address, "/", a.sequence), a.signature}], size = found{p, a.hash}, size+a.size
		}
	}
	unexplained := next - s.committed
	for h := s.height + 1; size >= largeAttempts && unexplained > 0 && h <= min(height, lastExpiry); h++ {
		results, err := s.chain.results(ctx, h)
		if err != nil {
			return false
		}
		for _, result := range results {
			signer := [2]string{result.first(sdk.EventTypeTx, sdk.AttributeKeyAccountSequence), result.first(sdk.EventTypeTx, sdk.AttributeKeySignature)}
			if attempt, ok := ours[signer]; ok {
				attempt.parcel.record(attempt.hash, h, result)
				unexplained--
			}
		}
	}
	return unexplained == 0
}

// searchBlocks looks for the attempts in the blocks up to height, and so needs no index.
func (s *Sender) searchBlocks(ctx context.Context, height int64) error {
	ours, lastExpiry := map[[sha256.Size]byte]*Parcel{}, int64(0)
	for _, p := range s.pending {
		lastExpiry = max(lastExpiry, p.Expiry)
		for _, a := range p.attempts {
			ours[a.hash] = p
		}
	}
	for ; s.search.height < min(height, lastExpiry); s.search.height++ {
		if err := s.searchBlock(ctx, s.search.height+1, ours); err != nil {
			return err
		}
		if !slices.ContainsFunc(s.pending, func(p *Parcel) bool { return p.Fate == Pending }) {
			break
		}
	}
	return nil
}

func (s *Sender) searchBlock(ctx context.Context, height int64, ours map[[sha256.Size]byte]*Parcel) error {
	txs, err := s.chain.txs(ctx, height)
	if err != nil {
		return err
	}
	var others [][]byte
	hashes := make([][sha256.Size]byte, len(txs))
	for i, tx := range txs {
		if hashes[i] = sha256.Sum256(tx); ours[hashes[i]] == nil {
			others = append(others, tx)
		}
	}
	if len(others) == len(txs) {
		return nil
	}
	results, err := s.chain.results(ctx, height)
	if err != nil && !s.declined(err) {
		return err
	} else if err == nil && len(results) != len(txs) {
		return fmt.Errorf("a node has %d results for the %d transactions of block %d", len(results), len(txs), height)
	}
	for i, hash := range hashes {
		switch p := ours[hash]; {
		case p == nil:
		case results != nil:
			p.record(hash, height, results[i])
		case p.Height == 0:
			p.unread, p.Height, p.Others = true, height, others
		case p.Height != height && p.Fate == Pending: // in two blocks, so neither decides alone
			p.Height, p.Others = 0, nil
		}
	}
	return nil
}

// searchIndex looks the spent attempts up by their hashes, for nodes that give no blocks.
func (s *Sender) searchIndex(ctx context.Context, spent func(attempt) bool) error {
	var missing []*Parcel
	for _, p := range s.pending {
		expected := false
		for _, a := range p.attempts {
			if !spent(a) || p.Fate != Pending {
				continue
			}
			result, height, err := s.chain.indexed(ctx, a.hash[:])
			switch {
			case s.declined(err):
				p.unread = true
			case err != nil:
				return err
			case result != nil:
				p.record(a.hash, height, result)
			}
			expected = expected || a.arrived
		}
		if expected && p.Fate == Pending && p.Err == nil && !p.unread {
			missing = append(missing, p)
		}
	}
	if len(missing) > 0 && s.search.missingSince.IsZero() {
		s.search.missingSince = time.Now()
	}
	if len(missing) > 0 && time.Since(s.search.missingSince) < indexDelay {
		return ErrWaiting
	}
	for _, p := range missing {
		p.unread, p.Unindexed = true, true
	}
	return nil
}
