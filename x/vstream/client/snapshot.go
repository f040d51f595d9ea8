package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Snapshot is the proved state of some streams at one height. Callers must not
// change what its methods return.
type Snapshot struct {
	// Height is the block after which the streams were read.
	Height int64
	// Header is the verified header at Height+1, which proves them. It is nil if
	// verification is off.
	Header *cmttypes.LightBlock

	chainID string
	streams map[string]reader.Proved
}

func (c *Client) snapshot(state *reader.State) *Snapshot {
	return &Snapshot{Height: state.Height, Header: state.Header, chainID: c.ChainID(), streams: state.Streams}
}

// Latest returns a stream's newest entry at the snapshot's height, or [ErrNotFound].
func (s *Snapshot) Latest(id string) (Entry, error) {
	proved, read := s.streams[id]
	switch cell := proved.Cell; {
	case !read:
		return Entry{}, reader.BadRequestf("%s is not one of the snapshot's streams", id)
	case cell == nil:
		return Entry{}, fmt.Errorf("%w: %s does not exist at height %d", ErrNotFound, id, s.Height)
	default:
		return entryAt(s.chainID, id, cell, len(cell.Values)-1, types.Digest(cell.Digest)), nil
	}
}

// Streams returns the IDs of the snapshot's streams that exist, in order.
func (s *Snapshot) Streams() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.streams)), func(id string) bool { return s.Cell(id) == nil })
}

// Cell returns a stream's cell, or nil if the stream does not exist or was not read.
func (s *Snapshot) Cell(id string) *types.StreamCell { return s.streams[id].Cell }

// Proof returns a stream's stored bytes, which are empty if it does not exist, and
// the ICS-23 proof of that against the header's app hash.
func (s *Snapshot) Proof(id string) (stored []byte, ops *cmtcrypto.ProofOps) {
	proof := s.streams[id].Proof
	return proof.Value, proof.Ops
}

// Latest returns a stream's newest entry, or [ErrNotFound]. It is [Client.Snapshot] for one stream.
func (c *Client) Latest(ctx context.Context, id string) (Entry, error) {
	snapshot, err := c.Snapshot(ctx, id)
	if err != nil {
		return Entry{}, err
	}
	return snapshot.Latest(id)
}

// Snapshot reads several streams at one height. It includes whatever the sources had
// committed when it was called, so it waits for the next header if the newest block
// published to one of the streams. If none comes, the error is an [ErrUnavailable]
// that says the chain has stopped.
func (c *Client) Snapshot(ctx context.Context, ids ...string) (*Snapshot, error) {
	return c.publicSnapshot(ctx, reader.HeadRead{IDs: ids, Committed: true, Patience: c.reader.Config.Timeout})
}

// Provable is Snapshot without the wait: it reads the state that the newest header
// proves, which leaves out the newest block.
func (c *Client) Provable(ctx context.Context, ids ...string) (*Snapshot, error) {
	return c.publicSnapshot(ctx, reader.HeadRead{IDs: ids, Patience: c.reader.Config.Timeout})
}

func (c *Client) publicSnapshot(ctx context.Context, read reader.HeadRead) (*Snapshot, error) {
	if err := validateIDs(read.IDs...); err != nil {
		return nil, err
	}
	ctx, cancel := c.reader.Pool.Bind(ctx)
	defer cancel()
	state, err := c.reader.Head(ctx, read)
	if err != nil {
		return nil, publicError("", err)
	}
	snapshot := c.snapshot(state)
	if limit := c.reader.Config.MaxAge; limit > 0 {
		if age := time.Since(snapshot.Header.Time); age > limit {
			return nil, fmt.Errorf("%w: the newest header, at height %d, is %s old and the maximum age is %s; the chain has stopped, or the sources are behind",
				ErrStale, snapshot.Header.Height, age.Round(time.Millisecond), limit)
		}
	}
	return snapshot, nil
}

// Header returns the verified header at a height, which is at or above the trust
// root's, waiting for it if need be. Callers must not change it.
func (c *Client) Header(ctx context.Context, height int64) (header *cmttypes.LightBlock, err error) {
	if c.reader.Light == nil {
		return nil, reader.BadRequestf("there are no verified headers while verification is off")
	}
	if root := c.reader.Config.Trust.Height; height < root {
		return nil, reader.BadRequestf("height %d is below the trust root at height %d", height, root)
	}
	ctx, cancel := c.reader.Pool.Bind(ctx)
	defer cancel()
	err = pool.Retry(ctx, c.reader.Config.Timeout, func() error {
		return c.reader.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) (err error) {
			header, err = c.reader.Light.Header(ctx, e, height)
			return err
		})
	})
	return header, publicError("", err)
}
