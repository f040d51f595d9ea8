package keeper

import (
	"errors"
	"math"

	"cosmossdk.io/collections"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// InitGenesis imports the module's state. The bank's must be in place.
func (k *Keeper) InitGenesis(ctx sdk.Context, genesis *types.GenesisState) error {
	if err := genesis.Validate(); err != nil {
		return err
	}
	var owed sdk.Coins
	for _, stored := range genesis.Queries {
		if err := k.importQuery(ctx, stored); err != nil {
			return types.ErrInvalidGenesis.Wrapf("query %d: %v", stored.Query.ID, err)
		}
		owed = owed.Add(held(stored.Query)...)
	}
	for _, coin := range owed {
		if balance := k.bank.GetBalance(ctx, k.escrow, coin.Denom); balance.IsLT(coin) {
			return types.ErrInvalidGenesis.Wrapf("its queries hold %s, but the module's account has %s", coin, balance)
		}
	}
	return errors.Join(k.params.Set(ctx, genesis.Params), k.nextID.Set(ctx, genesis.NextID))
}

func (k *Keeper) importQuery(ctx sdk.Context, stored types.GenesisQuery) (err error) {
	q := stored.Query
	if q.Owner != "" {
		if _, q.Owner, err = k.canonical(q.Owner); err != nil {
			return err
		}
	}
	if stored.Result != nil {
		if err := k.results.Set(ctx, q.ID, *stored.Result); err != nil {
			return err
		}
	}
	for _, anchor := range stored.Anchors {
		if err := k.anchors.Set(ctx, collections.Join(q.ID, anchor.Sequence), anchor.Digest); err != nil {
			return err
		}
	}
	return k.save(ctx, types.StreamQuery{}, q)
}

// ExportGenesis returns the module's state, without the anchors of closed queries.
func (k *Keeper) ExportGenesis(ctx sdk.Context) (*types.GenesisState, error) {
	params, err := k.params.Get(ctx)
	if errors.Is(err, collections.ErrNotFound) {
		return types.DefaultGenesis(), nil
	} else if err != nil {
		return nil, err
	}
	genesis := &types.GenesisState{Params: params}
	if genesis.NextID, err = k.nextID.Peek(ctx); err != nil {
		return nil, err
	}
	return genesis, k.queries.Walk(ctx, nil, func(_ uint64, q types.StreamQuery) (bool, error) {
		stored, err := k.withDetails(ctx, q, math.MaxInt)
		genesis.Queries = append(genesis.Queries, stored)
		return false, err
	})
}
