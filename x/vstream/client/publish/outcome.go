package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cenkalti/backoff/v4"
	cmttypes "github.com/cometbft/cometbft/types"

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

var errNoResults = errors.New("the node discards block results, so the cause is unknown")

// search looks for the batch's transactions in the blocks up to height, and so needs
// no transaction index. It returns the one that succeeded, if any, and notes failures.
// After an error it goes on where it was.
func (b *batch) search(ctx context.Context, height int64) (*outcome, error) {
	for ; b.searched < height; b.searched++ {
		h := b.searched + 1
		result, err := b.publisher.node.RPC.Block(ctx, &h)
		if err != nil {
			return nil, err
		}
		if result.Block == nil {
			return nil, fmt.Errorf("the node has no block %d", h)
		}
		for index, included := range result.Block.Txs {
			hash := included.Key()
			ours := slices.IndexFunc(b.sent, func(tx *signedTx) bool { return tx.hash == hash })
			if ours < 0 {
				continue
			}
			o := &outcome{tx: b.sent[ours], height: h}
			if err := b.readResult(ctx, o, result.Block.Txs, index); err != nil {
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
func (b *batch) readResult(ctx context.Context, o *outcome, txs cmttypes.Txs, index int) error {
	results, err := b.publisher.node.RPC.BlockResults(ctx, &o.height)
	switch {
	case err != nil && strings.Contains(err.Error(), "not persisting"):
		return b.inferResult(ctx, o, txs)
	case err != nil:
		return err
	case len(results.TxsResults) != len(txs):
		return fmt.Errorf("the node has %d results for the %d transactions of block %d", len(results.TxsResults), len(txs), o.height)
	}
	result := results.TxsResults[index]
	if !result.IsOK() {
		o.err = explainExec(&txnode.Refusal{Codespace: result.Codespace, Code: result.Code, Log: result.Log})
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
func (b *batch) inferResult(ctx context.Context, o *outcome, txs cmttypes.Txs) error {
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
		if tx.Key() != o.tx.hash && bytes.Contains(bytes.ToLower(tx), bytes.ToLower(mention)) {
			return backoff.Permanent(fmt.Errorf("%w: two transactions for %s are in block %d, and the node discards the results that would tell them apart",
				ErrConflict, b.id, o.height))
		}
	}
	o.sequence = cell.FirstSequence() + uint64(count) - 1
	return nil
}
