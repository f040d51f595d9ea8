package keeper

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"time"

	clienttypes "github.com/cosmos/ibc-go/v10/modules/core/02-client/types"
	commitmenttypes "github.com/cosmos/ibc-go/v10/modules/core/23-commitment/types"

	"cosmossdk.io/collections"

	sdk "github.com/cosmos/cosmos-sdk/types"

	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// Hashing is priced here, as neither the store nor the client keeper charges for it.
const (
	gasPerProofByte = 9 // what ibc-go's own query for membership charges
	gasPerHash      = 150
	gasPerHashByte  = 1
)

// proveCell returns the cell inside an answer's proof, if that meets the query's
// criteria on height and age. The client and the key come from the query alone.
func (k *Keeper) proveCell(ctx sdk.Context, q types.StreamQuery, msg *types.MsgAnswer) (*streamtypes.StreamCell, error) {
	request := q.Request
	state := types.Height{Revision: msg.ProofHeight.Revision, Block: msg.ProofHeight.Block - 1}
	if !state.After(request.AfterHeight) {
		return nil, types.ErrHeightTooLow.Wrapf("it shows the state after block %s, and query %d wants one after %s",
			state.Text(), q.ID, request.AfterHeight.Text())
	}

	ctx.GasMeter().ConsumeGas(gasPerProofByte*uint64(len(msg.Proof)), "vstreamicq proof")
	stored, err := claimedValue(msg.Proof)
	if err != nil {
		return nil, err
	}
	height := clienttypes.NewHeight(msg.ProofHeight.Revision, msg.ProofHeight.Block)
	path := commitmenttypes.NewMerklePath([]byte(streamtypes.StoreKey), streamtypes.StreamKey(request.Stream))
	if err := k.clients.VerifyMembership(ctx, request.ClientID, height, 0, 0, msg.Proof, path, stored); err != nil {
		return nil, types.ErrInvalidProof.Wrapf("for %s on %s at %s: %.300s", request.Stream, request.ClientID, height, err)
	}

	if request.MaxAgeSeconds != 0 {
		nanos, err := k.clients.GetClientTimestampAtHeight(ctx, request.ClientID, height)
		if err != nil {
			return nil, err
		}
		if age, limit := ctx.BlockTime().Sub(time.Unix(0, int64(nanos))), seconds(request.MaxAgeSeconds); age > limit {
			return nil, types.ErrProofTooOld.Wrapf("its header is %s old, and query %d allows %s", age, q.ID, limit)
		}
	}

	cell, err := streamtypes.DecodeCell(stored)
	if err != nil {
		return nil, err
	}
	ctx.GasMeter().ConsumeGas(gasPerHash*uint64(len(cell.Values)), "vstreamicq cell")
	if cell.Sequence < q.Cursor.Sequence {
		return nil, types.ErrOldCell.Wrapf("it ends at sequence %d, and query %d is at %d", cell.Sequence, q.ID, q.Cursor.Sequence)
	}
	return cell, nil
}

// claimedValue returns the bytes that a proof has yet to prove. Every level must be a
// plain existence proof. ibc-go hashes a compressed one before it refuses it, and that
// can name one long step many times, which no price by the byte would cover.
func claimedValue(raw []byte) ([]byte, error) {
	var proof commitmenttypes.MerkleProof
	if err := proof.Unmarshal(raw); err != nil || len(proof.Proofs) == 0 {
		return nil, types.ErrInvalidProof.Wrap("it is not a MerkleProof")
	}
	for level, part := range proof.Proofs {
		if part.GetExist() == nil {
			return nil, types.ErrInvalidProof.Wrapf("level %d is not a plain proof that a key exists", level)
		}
	}
	return proof.Proofs[0].GetExist().Value, nil
}

// newestEntry returns what a proved cell delivers to a query that wants only the newest value.
func newestEntry(q types.StreamQuery, cell *streamtypes.StreamCell) ([]types.Entry, error) {
	if cell.Sequence == q.Cursor.Sequence {
		return nil, nil
	}
	value := cell.Values[len(cell.Values)-1]
	if q.Excludes(cell.EndState, value) {
		return nil, types.ErrSameValue.Wrapf("sequence %d has the value that query %d waits to see changed", cell.Sequence, q.ID)
	}
	return []types.Entry{{
		Sequence: cell.Sequence, Height: cell.Height, Time: cell.Time, Kind: cell.EndState, Value: value, Digest: cell.Digest,
	}}, nil
}

// everyEntry returns the entries after the cursor among an answer's values and then
// its cell's, which may be nil. They hash from the cursor to the cell or to an anchor.
func (k *Keeper) everyEntry(ctx sdk.Context, q types.StreamQuery, msg *types.MsgAnswer, cell *streamtypes.StreamCell) ([]types.Entry, error) {
	var entries []types.Entry
	at := q.Cursor
	take := func(sequence uint64, step types.Step) error {
		if sequence <= q.Cursor.Sequence {
			return nil // Another relayer was first.
		}
		if sequence != at.Sequence+1 {
			return types.ErrBrokenChain.Wrapf("sequence %d must come next, not %d", at.Sequence+1, sequence)
		}
		ctx.GasMeter().ConsumeGas(gasPerHash+gasPerHashByte*uint64(len(step.Data)), "vstreamicq digest")
		at = at.Next(step, sha256.Sum256(step.Data))
		entries = append(entries, types.Entry{
			Sequence: sequence, Height: step.Height, Time: time.Unix(0, step.UnixNano).UTC(), Kind: step.Kind, Value: step.Data, Digest: at.Digest,
		})
		return nil
	}
	for i, step := range msg.Values {
		if err := take(msg.FirstSequence+uint64(i), step); err != nil {
			return nil, err
		}
	}
	if cell == nil {
		if len(entries) == 0 {
			return nil, nil
		}
		return entries, k.checkAnchor(ctx, q.ID, at)
	}
	for offset, value := range cell.Values {
		step := types.Step{Height: cell.Height, UnixNano: cell.Time.UnixNano(), Kind: cell.Kind(offset), Data: value}
		if err := take(cell.FirstSequence()+uint64(offset), step); err != nil {
			return nil, err
		}
	}
	if !bytes.Equal(at.Digest, cell.Digest) {
		return nil, types.ErrBrokenChain.Wrapf("from the cursor at %d they give sequence %d the digest %x, and the proved cell has %x at %d",
			q.Cursor.Sequence, at.Sequence, at.Digest, cell.Digest, cell.Sequence)
	}
	return entries, nil
}

// link verifies a run of hashes against the anchor at its end, and adds the anchors it names.
func (k *Keeper) link(ctx sdk.Context, q types.StreamQuery, msg *types.MsgLink) error {
	if msg.From.Sequence+uint64(len(msg.Hashes)) <= q.Cursor.Sequence {
		return nil // Another relayer has delivered all of it.
	}
	ctx.GasMeter().ConsumeGas(gasPerHash*uint64(len(msg.Hashes)), "vstreamicq link")
	found := make([]types.Cursor, 0, len(msg.Anchors))
	at := msg.From
	for _, step := range msg.Hashes {
		if len(found) < len(msg.Anchors) && msg.Anchors[len(found)] == at.Sequence {
			found = append(found, at)
		}
		at = at.Next(step, [sha256.Size]byte(step.Data))
	}
	if err := k.checkAnchor(ctx, q.ID, at); err != nil {
		return err
	}
	for _, anchor := range found {
		if err := k.anchor(ctx, q, anchor); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keeper) checkAnchor(ctx sdk.Context, id uint64, at types.Cursor) error {
	digest, err := k.anchors.Get(ctx, collections.Join(id, at.Sequence))
	switch {
	case errors.Is(err, collections.ErrNotFound):
		return types.ErrBrokenChain.Wrapf("they end at sequence %d, where query %d has no anchor", at.Sequence, id)
	case err == nil && !bytes.Equal(digest, at.Digest):
		return types.ErrBrokenChain.Wrapf("they give sequence %d the digest %x, and its anchor has %x", at.Sequence, at.Digest, digest)
	}
	return err
}

// anchor keeps a verified position, if it is ahead of the cursor and new.
func (k *Keeper) anchor(ctx sdk.Context, q types.StreamQuery, at types.Cursor) error {
	if at.Sequence <= q.Cursor.Sequence || k.checkAnchor(ctx, q.ID, at) == nil {
		return nil
	}
	emit(ctx, types.EventTypeAnchor, q, number(types.AttributeSequence, at.Sequence))
	return k.anchors.Set(ctx, collections.Join(q.ID, at.Sequence), at.Digest)
}

// nearestAnchors returns up to limit of a query's anchors, in order.
func (k *Keeper) nearestAnchors(ctx sdk.Context, id uint64, limit int) (anchors []types.Cursor, err error) {
	err = k.anchors.Walk(ctx, collections.NewPrefixedPairRange[uint64, uint64](id),
		func(key collections.Pair[uint64, uint64], digest []byte) (bool, error) {
			anchors = append(anchors, types.Cursor{Sequence: key.K2(), Digest: digest})
			return len(anchors) >= limit, nil
		})
	return anchors, err
}
