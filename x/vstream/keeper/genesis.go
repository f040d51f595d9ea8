package keeper

import (
	"cmp"
	"context"
	"fmt"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// InitGenesis sets the params, imports the streams, and imports or starts the log. With any
// streams, the first block's journal cell starts with an empty value: heights before that
// boundary belong to an earlier chain.
func (k *Keeper) InitGenesis(ctx context.Context, genesis *types.GenesisState) error {
	if err := genesis.Validate(); err != nil {
		return err
	}
	b := k.block(sdk.UnwrapSDKContext(ctx))
	if err := k.SetParams(ctx, genesis.Params); err != nil {
		return err
	}
	// If the app never calls EndBlock, later blocks refuse values rather than lose them.
	b.markUnflushed()
	for _, stream := range genesis.Streams {
		cell := *stream.Cell
		cell.Imported = true
		raw, err := cell.Marshal()
		if err != nil {
			return fmt.Errorf("importing %s: %w", stream.ID, err)
		}
		b.store.Set(types.StreamKey(stream.ID), raw)
		if stream.ID == types.JournalID {
			// The log goes with its journal, also where an upgrade has initialized the module before.
			head := cmp.Or(genesis.Log, new(types.NewLogHead(&cell)))
			if err := b.setLog(*head); err != nil {
				return err
			}
		}
	}
	if err := k.StartLog(ctx); err != nil || len(genesis.Streams) == 0 {
		return err
	}

	prior, err := b.storedTip(types.JournalID)
	if err != nil {
		return err
	}
	prog := b.progress()
	if err := b.open(types.JournalID, prior, &prog); err != nil {
		return err
	}
	journal := newStage(prog, prior)
	b.stageValues(types.JournalID, &journal, [][]byte{{}}, types.EndStateOpen)
	return nil
}

// ExportGenesis returns the params, the log and every stream's cell, marked as imported.
func (k *Keeper) ExportGenesis(ctx context.Context) (*types.GenesisState, error) {
	store := sdk.UnwrapSDKContext(ctx).KVStore(k.storeKey)
	genesis := types.DefaultGenesis()
	if !store.Has(paramsKey) {
		return genesis, nil
	}
	var err error
	if genesis.Params, err = decodeParams(store.Get(paramsKey)); err != nil {
		return nil, err
	}
	if genesis.Log, err = decodeLog(store.Get(logKey)); err != nil {
		return nil, err
	}
	it := store.Iterator(types.StreamKey(""), streamsEnd(""))
	defer it.Close()
	for ; it.Valid(); it.Next() {
		stream := types.Stream{ID: string(it.Key()[1:]), Cell: new(types.StreamCell)}
		if err := stream.Cell.Unmarshal(it.Value()); err != nil {
			return nil, fmt.Errorf("exporting %s: %w", stream.ID, err)
		}
		stream.Cell.Imported = true
		genesis.Streams = append(genesis.Streams, stream)
	}
	return genesis, nil
}
