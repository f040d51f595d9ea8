package txnode

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	errorsmod "cosmossdk.io/errors"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/internal/pool"
)

const (
	// A transaction is valid for so many blocks. Each expiry doubles that, since blocks may come
	// faster than a provider passes a transaction on.
	shortestLife = 30
	longestLife  = 1000
	// Transactions are taken for lost once some blocks have passed them by, or once there has
	// been no block for long: a chain may make none while its mempool is empty.
	overdueBlocks = 3
	overdueAfter  = time.Second
	overdueIdle   = 10 * time.Second
	// sequenceTries bounds the race with the account's other senders, until the next poll.
	sequenceTries = 4
)

// Sender sends the transactions of one account, which others may use too. It is for one goroutine.
//
// It signs a [Parcel] as often as it takes, and more than one of those may get into a block. So
// the messages must themselves fail, or do no harm, the second time.
type Sender struct {
	chain    *Chain
	address  string
	template Tx
	sign     func([]byte) ([]byte, error)

	height    int64  // of the last Advance
	committed uint64 // the account's sequence at that height
	next      uint64 // the sequence that the mempool is expected to take
	life      int64
	pending   []*Parcel

	waiting  moment // since when nothing has been committed or sent again
	refusals int    // since a mempool last took a transaction
	refused  int64  // the height of the first of them
	search   search
}

type moment struct {
	height int64
	time   time.Time
}

// Sender returns a sender for an account. The template gives all of each transaction but its
// messages, gas, account and expiry. A random word follows its memo, so that no two are the same.
func (c *Chain) Sender(address string, template Tx, sign func([]byte) ([]byte, error)) *Sender {
	return &Sender{chain: c, address: address, template: template, sign: sign, life: shortestLife}
}

// Height returns the height up to which [Sender.Advance] has looked.
func (s *Sender) Height() int64 { return s.height }

// Fee returns what a transaction with a gas limit pays.
func (s *Sender) Fee(gas uint64) sdk.Coins { return s.tx(nil, gas, 0, 0).Fee() }

func (s *Sender) tx(msgs []sdk.Msg, gas, sequence uint64, expiry int64) Tx {
	tx := s.template
	tx.Msgs, tx.Gas, tx.Sequence, tx.TimeoutHeight = msgs, gas, sequence, expiry
	tx.Memo = strings.TrimSpace(tx.Memo + " " + rand.Text()[:16])
	return tx
}

// Simulate returns the gas that the messages use. It needs an Advance before it.
func (s *Sender) Simulate(ctx context.Context, msgs []sdk.Msg) (gas uint64, err error) {
	for range sequenceTries {
		// A limit of 1 gives the smallest fee, so that the cost of paying one is counted.
		unsigned, encodeErr := s.tx(msgs, 1, s.next, s.height+longestLife).Encode(func([]byte) ([]byte, error) { return nil, nil })
		if encodeErr != nil {
			return 0, pool.Fatal(encodeErr)
		}
		gas, err = s.chain.simulate(ctx, unsigned)
		expected, mismatch := expectedSequence(err)
		if !mismatch {
			return gas, err
		}
		s.expect(expected)
	}
	return 0, Quietly(errors.New(err.Error())) // no longer a refusal of the messages
}

// expect takes note of the account sequence that a node wants.
func (s *Sender) expect(sequence uint64) {
	if s.next = max(sequence, s.committed); sequence < s.committed {
		s.chain.NextMempool() // this one is behind
	}
}

// Add returns a pending parcel, which the next Offer sends.
func (s *Sender) Add(msgs []sdk.Msg, gas uint64) *Parcel {
	if len(s.pending) == 0 {
		s.waiting = moment{s.height, time.Now()}
	}
	// Each parcel ahead may fill a block.
	p := &Parcel{msgs: msgs, gas: gas, Expiry: s.height + s.life + int64(len(s.pending))}
	s.pending = append(s.pending, p)
	return p
}

// Offer sees to it that a mempool has every pending parcel. Overdue ones go to the next node, in
// new bytes: a mempool that has lost a transaction may still remember it, and ignore a repeat.
func (s *Sender) Offer(ctx context.Context) error {
	defer s.dropDecided()
	waited := time.Since(s.waiting.time)
	if len(s.pending) > 0 && (waited > overdueIdle || waited > overdueAfter && s.height >= s.waiting.height+overdueBlocks) {
		s.chain.NextMempool()
		s.waiting = moment{s.height, time.Now()}
		for _, p := range s.pending {
			p.placed = false
		}
	}
	for _, p := range s.pending {
		if p.placed || p.Err != nil {
			continue
		}
		err := s.place(ctx, p)
		_, refused := errors.AsType[*Refusal](err)
		switch {
		case err == nil:
			p.placed, s.refusals = true, 0
		case !refused && !TooLarge(err) && !Withheld(err):
			return err
		case p.inMempool():
			p.placed = true // an earlier attempt has yet to be decided
		case errors.Is(err, sdkerrors.ErrTxTimeoutHeight):
			return Quietly(err)
		case errors.Is(err, sdkerrors.ErrMempoolIsFull):
			s.chain.NextMempool()
			return err
		case refused && !TooLarge(err) && !s.Final(errorsmod.IsOf(err, sdkerrors.ErrInsufficientFee, sdkerrors.ErrInsufficientFunds)):
			return Quietly(err)
		default:
			p.Fate, p.Err = Refused, err
		}
	}
	return nil
}

// Final reports whether a refusal is the chain's last word, and otherwise turns to the next node.
// Every node gets its turn, since prices and heights differ. Unless the cause is sure to last,
// two blocks must pass too: until its first block, a restarted node refuses even a good signature.
func (s *Sender) Final(lasting bool) bool {
	if s.refusals++; s.refusals == 1 {
		s.refused = s.height
	}
	if s.refusals >= len(s.chain.nodes.Sources()) && (lasting || s.height > s.refused+1) {
		s.refusals = 0
		return true
	}
	s.chain.NextMempool()
	return false
}

// place signs and broadcasts a parcel. It returns nil once a mempool has it, or has a transaction
// with its account sequence: a block will tell whose.
func (s *Sender) place(ctx context.Context, p *Parcel) (err error) {
	sequence, held := s.next, false
	for _, a := range p.attempts {
		if a.arrived {
			sequence, held = a.sequence, true
		}
	}
	for range sequenceTries {
		a := attempt{sequence: sequence}
		signed, signErr := s.tx(p.msgs, p.gas, sequence, p.Expiry).Encode(func(doc []byte) ([]byte, error) {
			signature, err := s.sign(doc)
			a.signature = base64.StdEncoding.EncodeToString(signature)
			return signature, err
		})
		if signErr != nil {
			return pool.Fatal(fmt.Errorf("signing: %w", signErr))
		}
		a.hash, a.size = sha256.Sum256(signed), len(signed)
		a.arrived, err = s.chain.broadcast(ctx, signed)
		// Even a refused one counts: a balancer that repeats requests may have got it in elsewhere.
		p.attempts, p.sent = append(p.attempts, a), p.sent || a.arrived

		expected, mismatch := expectedSequence(err)
		switch {
		case err == nil:
			s.next = sequence + 1
			return nil
		case !mismatch:
			return err
		}
		if s.expect(expected); expected > sequence && (held || a.arrived) {
			return nil
		}
		sequence, held = s.next, false
	}
	return Quietly(errors.New(err.Error()))
}

// Expire sends nothing more, and waits until every parcel is decided. It fails if no block comes
// within patience.
func (s *Sender) Expire(ctx context.Context, patience time.Duration) error {
	for {
		for _, p := range s.pending {
			if !p.inMempool() {
				p.conclude()
			}
		}
		if s.dropDecided(); len(s.pending) == 0 {
			return nil
		}
		before := s.height
		err := s.chain.Persist(ctx, patience, func() bool { return true }, func(ctx context.Context) error {
			if err := s.Advance(ctx); err != nil || s.height > before {
				return err
			}
			return ErrWaiting
		})
		if err != nil {
			return err
		}
	}
}

// Abandon forgets the pending parcels, although they may yet be committed.
func (s *Sender) Abandon() { s.pending = nil }

func (s *Sender) dropDecided() {
	s.pending = slices.DeleteFunc(s.pending, func(p *Parcel) bool { return p.Fate != Pending })
}

var sequenceMismatch = regexp.MustCompile(`account sequence mismatch, expected (\d+)`)

// expectedSequence reads the account sequence that a node wants, which it tells in no other way.
func expectedSequence(err error) (uint64, bool) {
	refusal, refused := errors.AsType[*Refusal](err)
	if !refused || !errors.Is(err, sdkerrors.ErrWrongSequence) {
		return 0, false
	}
	match := sequenceMismatch.FindStringSubmatch(refusal.Log)
	if match == nil {
		return 0, false
	}
	expected, err := strconv.ParseUint(match[1], 10, 64)
	return expected, err == nil
}
