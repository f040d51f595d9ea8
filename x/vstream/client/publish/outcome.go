package publish

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// outcome is what a transaction did in a block.
type outcome struct {
	tx       *signedTx
	height   int64
	sequence uint64 // reached, if err is nil
	err      error
}

var errNoResults = errors.New("the node gives no block results, so the cause is unknown")

// search looks for the batch's transactions in the blocks up to height, and so needs
// no transaction index. It returns the one that succeeded, if any, and notes failures.
// After an error it goes on where it was.
func (b *batch) search(ctx context.Context, height int64) (*outcome, error) {
	for ; b.searched < height; b.searched++ {
		h := b.searched + 1
		txs, err := b.publisher.node.Txs(ctx, h)
		if err != nil {
			return nil, err
		}
		for index, included := range txs {
			hash := sha256.Sum256(included)
			ours := slices.IndexFunc(b.sent, func(tx *signedTx) bool { return tx.hash == hash })
			if ours < 0 {
				continue
			}
			o := &outcome{tx: b.sent[ours], height: h}
			if err := b.readResult(ctx, o, txs, index); err != nil {
				return nil, err
			}
			if o.err == nil {
				return o, nil
			}
			b.failure = o
		}
	}
	return nil, nil
}

// readResult completes the outcome of the transaction at an index of its block.
func (b *batch) readResult(ctx context.Context, o *outcome, txs [][]byte, index int) error {
	result, err := b.publisher.node.Result(ctx, o.height, index, len(txs))
	switch {
	case txnode.Withheld(err):
		return b.inferResult(ctx, o, txs)
	case err != nil:
		// It may be a refusal in unknown words, so a cell that shows success will do. Anything
		// less waits for the results.
		if b.inferResult(ctx, o, txs) == nil && o.err == nil {
			return nil
		}
		return err
	case result.Err != nil:
		o.err = explainExec(result.Err)
		return nil
	}
	response, ok := b.publisher.unwrap(result.Data)
	if !ok {
		return fmt.Errorf("the node's result for transaction %X is not the module's", o.tx.hash)
	}
	if want := b.Sequence() + uint64(o.tx.count); response.Sequence < want || b.parent == "" && response.Sequence != want {
		return fmt.Errorf("the node says that transaction %X reached sequence %d, which it cannot have", o.tx.hash, response.Sequence)
	}
	o.sequence = response.Sequence
	return nil
}

// inferResult reads the outcome from the block's cell. The values being there shows
// that our transaction put them there only if no other in the block names the stream.
func (b *batch) inferResult(ctx context.Context, o *outcome, txs [][]byte) error {
	cell, err := b.publisher.node.cell(ctx, b.id, o.height)
	if err != nil {
		return err
	}
	count := o.tx.count
	if cell == nil || cell.Height != o.height || len(cell.Values) < count || cell.Kind(count-1) != b.kind ||
		b.parent == "" && cell.FirstSequence() != b.Sequence()+1 ||
		!slices.EqualFunc(cell.Values[:count], b.values[:count], bytes.Equal) {
		o.err = errNoResults
		return nil
	}
	// Every message of the module starts with these two fields.
	mention, err := (&types.MsgUpdateState{Owner: b.publisher.address, Name: b.name}).Marshal()
	if err != nil {
		return err
	}
	for _, tx := range txs {
		if sha256.Sum256(tx) != o.tx.hash && bytes.Contains(bytes.ToLower(tx), bytes.ToLower(mention)) {
			return pool.Fatal(fmt.Errorf("%w: two transactions for %s are in block %d, and the node does not give the results that would tell them apart",
				ErrConflict, b.id, o.height))
		}
	}
	o.sequence = cell.FirstSequence() + uint64(count) - 1
	return nil
}
