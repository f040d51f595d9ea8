// Package source fetches cells, proofs, headers and blocks from nodes and stream servers.
// It trusts nothing: every effect of the read path passes through [Source], and its
// callers verify what comes back.
package source

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// JustAfter makes of an ID the first key above it. No ID has this byte, so that key is absent.
const JustAfter = "\x00"

// ErrNoListing says that a source does not list streams, though it may prove them.
var ErrNoListing = errors.New("it does not list streams")

// Pool is the read path's.
type Pool = pool.Pool[Source]

// Endpoint is a member of a [Pool].
type Endpoint = pool.Endpoint[Source]

// Source is a node or a stream server. The errors of its methods are those of a [pool.Op].
type Source interface {
	pool.Source
	// Heads reports where the streams stand at the source's newest height. Calls at one
	// time share requests, so the report may have other streams too, and must not be changed.
	Heads(ctx context.Context, ids []string) (Report, error)
	// Watch reports each new block, and what it changed of the streams that are wanted by
	// then, until the context ends or the connection fails. It may miss some.
	Watch(ctx context.Context, wanted func() []string, each func(Report)) error
	// Listing returns a page of the heads under a prefix, from an ID on, and the ID that
	// starts the next page, or "". It is from the height, or from a later one.
	Listing(ctx context.Context, height int64, prefix, from string) (heads []types.StreamHead, next string, err error)
	// LightBlock returns a signed header with its validators. It may reuse known,
	// which may be nil, if that is the header's set.
	LightBlock(ctx context.Context, height int64, known *cmttypes.ValidatorSet) (*cmttypes.LightBlock, error)
	// Prove returns one proof for each stream, in order. Calls at one time share requests.
	Prove(ctx context.Context, height int64, ids []string) ([]Proof, error)
	// ProveKeys is Prove for the starts of IDs, and for IDs followed by [JustAfter].
	ProveKeys(ctx context.Context, height int64, keys []string) ([]Proof, error)
	// ProveLog returns the proof of the log's head, or of its absence.
	ProveLog(ctx context.Context, height int64) (Proof, error)
	// Older yields the cell that holds the link's sequence, then each cell before it
	// under the same key, down to the one that holds after+1. Each has passed
	// [DecodeCell] and holds the sequence before the last one's first. It reads about
	// readAhead bytes ahead, and may stop early once it has yielded a cell.
	Older(ctx context.Context, link Link, after uint64, readAhead int) iter.Seq2[*types.StreamCell, error]
	// Locate returns a height at which the stream's cell held the sequence.
	Locate(ctx context.Context, id string, sequence uint64) (int64, error)
	// Blocks returns the blocks of the first few of the journal's cells, at least one.
	// Each has passed [journal.Block.Check] against its cell.
	Blocks(ctx context.Context, cells []*types.StreamCell) ([]*journal.Block, error)
}

// Open returns the sources for stream servers' HTTP addresses and then nodes' RPC addresses.
func Open(opts transport.Options, servers, nodes []string) ([]Source, error) {
	clients, err := transport.Open(opts, slices.Concat(servers, nodes)...)
	sources := make([]Source, len(clients))
	for i, c := range clients {
		if i < len(servers) {
			sources[i] = &Server{remote: remote{Client: c}, proving: make(chan struct{}, provingAtOnce)}
		} else {
			sources[i] = newNode(c)
		}
	}
	return sources, err
}

// Of returns those of a pool's sources that are a [*Node], or a [*Server].
func Of[Kind Source](p *Pool) []*Endpoint {
	return slices.DeleteFunc(p.Sources(), func(e *Endpoint) bool {
		_, ok := e.Source.(Kind)
		return !ok
	})
}

// Report is a source's word on a height. It only says where to look.
type Report struct {
	Height  int64 // the source has this height's header and state
	Changes Changes
	Polled  bool // it has the heads of all the wanted streams, not only news
}

// Changes has the last publication to some streams, by ID.
type Changes map[string]Change

// Change is a publication to a stream.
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

// DecodeCell decodes what a source sent for a stream: nil for no bytes, and a
// [*pool.Lie] for a cell that no chain could have stored.
func DecodeCell(id string, raw []byte) (*types.StreamCell, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	cell, err := types.DecodeCell(raw)
	if err != nil {
		return nil, &pool.Lie{Reason: fmt.Sprintf("its cell of %s is not valid: %s", id, err), Evidence: raw}
	}
	return cell, nil
}
