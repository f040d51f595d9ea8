package keeper

import (
	"bytes"
	"fmt"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Block-STM takes a store that is missing from its runner's list for the first one on the
// list. What transactions write there is dropped, or lands in that other store, and they
// still succeed. So the block's first transaction to publish leaves a witness in each of the
// module's two stores, and the flush expects both or neither. Block hooks leave none: they
// run outside Block-STM, and would hide the loss.

func (b *block) setWitness() {
	if key := b.key(tagWitness, 0, ""); !b.transient.Has(key) {
		b.transient.Set(key, []byte{1})
		b.store.Set(witnessKey, b.encodedHeight())
	}
}

// checkWitness fails if the writes of the block's transactions did not reach both stores.
func (b *block) checkWitness() error {
	transientKey, stored := b.key(tagWitness, 0, ""), b.store.Get(witnessKey)
	misplaced := b.store.Has(transientKey) // this store was the first on the list
	if misplaced || bytes.Equal(stored, b.encodedHeight()) != b.transient.Has(transientKey) {
		return fmt.Errorf("vstream: what transactions staged in block %d has vanished, so the block must not be committed; "+
			"give Block-STM's runner the key of every store, %q and the transient %q among them, or turn Block-STM off, and restart",
			b.height, types.StoreKey, types.TransientStoreKey)
	}
	if stored != nil {
		b.store.Delete(witnessKey)
	}
	return nil
}
