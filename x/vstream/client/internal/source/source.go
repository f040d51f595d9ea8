// Package source fetches cells, proofs and headers, and chooses whom to ask. It
// trusts nothing and verifies nothing: every effect of the reader passes through
// [Source], and its callers check what comes back.
package source

import (
	"context"
	"errors"
	"fmt"
	"iter"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Source is a node or a stream server. Its methods are safe for concurrent use and
// bounded in time. They return an error that wraps [ErrMissing] for what the source
// does not have, a [*Lie] for what no honest source sends, and any other for a failure.
type Source interface {
	// Name identifies the source in messages.
	Name() string
	// ChainID returns the chain that the source claims to be on.
	ChainID(ctx context.Context) (string, error)
	// Heads reports where the streams stand at the source's newest height.
	Heads(ctx context.Context, ids []string) (Report, error)
	// Watch reports each new block with the streams that it changed, until the
	// context ends or the connection fails. It may miss some.
	Watch(ctx context.Context, each func(Report)) error
	// LightBlock returns a signed header with its validators. It may reuse known,
	// which may be nil, if that is the header's set.
	LightBlock(ctx context.Context, height int64, known *cmttypes.ValidatorSet) (*cmttypes.LightBlock, error)
	// Prove returns one proof for each stream, in order.
	Prove(ctx context.Context, height int64, ids []string) ([]Proof, error)
	// Older yields the cell that holds the link's sequence, then each cell before it
	// under the same key, down to the one that holds after+1. Each has passed
	// [DecodeCell] and holds the sequence before the last one's first. It reads about
	// readAhead bytes ahead, and may stop early once it has yielded a cell.
	Older(ctx context.Context, link Link, after uint64, readAhead int) iter.Seq2[*types.StreamCell, error]
	// Locate returns a height at which the stream's cell held the sequence.
	Locate(ctx context.Context, id string, sequence uint64) (int64, error)
	// Close releases the source's connections.
	Close()
}

// Report is a source's word on a height. It only says where to look.
type Report struct {
	Height  int64 // the source has this height's header and state
	Changes map[string]Change
}

// Change is the last publication to a stream.
type Change struct {
	Height   int64
	Sequence uint64
}

// Proof is a stream's stored cell, or none, with the proof of that.
type Proof struct {
	Value []byte
	Ops   *cmtcrypto.ProofOps
}

// Link names a wanted entry. All but the sequence and the digest are hints.
type Link struct {
	Stream     string
	Sequence   uint64
	Digest     types.Digest
	Height     int64 // of the entry; 0 if unknown
	NextHeight int64 // of the entry after it; 0 if unknown
}

// LinkBefore returns the link to the entry before a cell. Its sequence is 0 if there is none.
func LinkBefore(cell *types.StreamCell) Link {
	return Link{
		Stream:     cell.Prior.GetStream(),
		Sequence:   cell.Prior.GetSequence(),
		Digest:     cell.PriorDigest(),
		Height:     cell.Prior.GetHeight(),
		NextHeight: cell.Height,
	}
}

// Holds reports whether the cell, which may be nil, has a value with that sequence.
func Holds(cell *types.StreamCell, sequence uint64) bool {
	return cell != nil && cell.FirstSequence() <= sequence && sequence <= cell.Sequence
}

// DecodeCell decodes what a source sent for a stream: nil for no bytes, and a
// [*Lie] for a cell that no chain could have stored.
func DecodeCell(id string, raw []byte) (*types.StreamCell, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	cell, err := types.DecodeCell(raw)
	if err != nil {
		return nil, &Lie{Reason: fmt.Sprintf("its cell of %s is not valid: %s", id, err), Evidence: raw}
	}
	return cell, nil
}

// ErrMissing marks an honest "I don't have it": pruned, or not yet reached.
var ErrMissing = errors.New("not there")

type missingError string

func (e missingError) Error() string { return string(e) }
func (missingError) Unwrap() error   { return ErrMissing }

// Missingf returns an error that wraps [ErrMissing] without repeating its text.
func Missingf(format string, args ...any) error { return missingError(fmt.Sprintf(format, args...)) }

// Lie is an answer that no honest source of the trusted chain gives.
type Lie struct {
	Source   string // set by the pool
	Reason   string
	Evidence []byte // the offending cell, proof or light block, in protobuf
}

func (l *Lie) Error() string { return l.Source + ": " + l.Reason }
