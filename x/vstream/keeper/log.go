package keeper

import (
	"context"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// StartLog moves the store to format 2: from now on, every journal entry is also a leaf of
// the log. Leaf 0 is the newest entry that is already stored. It does nothing if the log exists.
//
// InitGenesis and the migration to consensus version 2 call it. An upgrade handler may too,
// which a module that was left out of genesis needs.
func (k *Keeper) StartLog(ctx context.Context) error {
	b := k.block(sdk.UnwrapSDKContext(ctx))
	if b.store.Has(logKey) {
		return nil
	}
	var journal *types.StreamCell
	if raw := b.store.Get(types.StreamKey(types.JournalID)); raw != nil {
		var err error
		if journal, err = types.DecodeCell(raw); err != nil {
			return err
		}
	}
	return b.setLog(types.NewLogHead(journal))
}

// log returns the log's head, or nil in a store of format 1.
func (b *block) log() (*types.LogHead, error) { return decodeLog(b.store.Get(logKey)) }

func decodeLog(raw []byte) (head *types.LogHead, err error) {
	if raw != nil {
		head, err = types.DecodeLogHead(raw)
	}
	return head, err
}

func (b *block) setLog(head types.LogHead) error {
	raw, err := head.Marshal()
	if err == nil {
		b.store.Set(logKey, raw)
	}
	return err
}

// logNewest adds the journal's newest staged entry to the log, if the store has one.
func (b *block) logNewest(journal *stage, boundary bool) error {
	head, err := b.log()
	if head == nil {
		return err
	}
	if head.LastSequence()+1 != journal.sequence {
		return types.ErrInvalidLog.Wrapf("it ends at sequence %d, and the journal's next entry is %d; "+
			"a release without the log has written to this state, so restore the state from before that", head.LastSequence(), journal.sequence)
	}
	return b.setLog(head.Append(journal.digest, boundary))
}
