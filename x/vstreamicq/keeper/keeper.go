// Package keeper is the state machine of x/vstreamicq: it verifies relayers' answers
// with an IBC light client, and hands them to accounts and modules.
//
// Other modules never hold the [Keeper], only a [Consumer] for their own queries.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"cosmossdk.io/collections"
	"cosmossdk.io/core/address"
	"cosmossdk.io/core/store"

	"github.com/cosmos/cosmos-sdk/codec"
	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// Keeper owns the module's store and its account.
type Keeper struct {
	clients   types.ClientKeeper
	bank      types.BankKeeper
	addresses address.Codec
	authority string
	escrow    sdk.AccAddress
	handlers  map[string]types.Handler // by consumer; written at wiring only

	params  collections.Item[types.Params]
	nextID  collections.Sequence
	queries collections.Map[uint64, types.StreamQuery]
	results collections.Map[uint64, types.Entry]
	anchors collections.Map[collections.Pair[uint64, uint64], []byte] // query and sequence to digest
	running collections.Item[uint64]                                  // the query whose callback runs; never committed

	// Indexes of queries, which reindex keeps.
	pending  collections.KeySet[collections.Pair[string, uint64]]
	byHeight collections.KeySet[collections.Pair[int64, uint64]]
	byTime   collections.KeySet[collections.Pair[int64, uint64]]
	closed   collections.KeySet[collections.Pair[int64, uint64]]
}

// NewKeeper returns a keeper whose params only authority may change. The app must list
// a module account named [types.ModuleName]. It panics on a wiring mistake.
func NewKeeper(
	cdc codec.BinaryCodec,
	storeService store.KVStoreService,
	clients types.ClientKeeper,
	bank types.BankKeeper,
	addresses address.Codec,
	authority string,
) *Keeper {
	if _, err := addresses.StringToBytes(authority); err != nil {
		panic(fmt.Errorf("vstreamicq: authority %q is not an address of this chain: %w", authority, err))
	}
	schema := collections.NewSchemaBuilder(storeService)
	prefix, id := collections.NewPrefix[int], collections.Uint64Key
	queue := collections.PairKeyCodec(collections.Int64Key, id)
	k := &Keeper{
		clients:   clients,
		bank:      bank,
		addresses: addresses,
		authority: authority,
		escrow:    authtypes.NewModuleAddress(types.ModuleName),
		handlers:  map[string]types.Handler{},

		params:   collections.NewItem(schema, prefix(1), "params", codec.CollValue[types.Params](cdc)),
		nextID:   collections.NewSequence(schema, prefix(2), "next_id"),
		queries:  collections.NewMap(schema, prefix(3), "queries", id, codec.CollValue[types.StreamQuery](cdc)),
		results:  collections.NewMap(schema, prefix(4), "results", id, codec.CollValue[types.Entry](cdc)),
		anchors:  collections.NewMap(schema, prefix(5), "anchors", collections.PairKeyCodec(id, id), collections.BytesValue),
		pending:  collections.NewKeySet(schema, prefix(6), "pending", collections.PairKeyCodec(collections.StringKey, id)),
		byHeight: collections.NewKeySet(schema, prefix(7), "by_height", queue),
		byTime:   collections.NewKeySet(schema, prefix(8), "by_time", queue),
		closed:   collections.NewKeySet(schema, prefix(9), "closed", queue),
		running:  collections.NewItem(schema, prefix(10), "running", collections.Uint64Value),
	}
	if _, err := schema.Build(); err != nil {
		panic(fmt.Errorf("vstreamicq: %w", err))
	}
	return k
}

func (k *Keeper) query(ctx context.Context, id uint64) (types.StreamQuery, error) {
	q, err := k.queries.Get(ctx, id)
	if errors.Is(err, collections.ErrNotFound) {
		err = types.ErrQueryNotFound.Wrapf("query %d was never registered, or closed long ago", id)
	}
	return q, err
}

// save stores a query that stood as before, which is the zero value for a new one.
func (k *Keeper) save(ctx context.Context, before, q types.StreamQuery) error {
	if err := k.reindex(ctx, before, q); err != nil {
		return err
	}
	return k.queries.Set(ctx, q.ID, q)
}

// indexKeys holds a query's key in each index, or nil where it is not listed.
type indexKeys struct {
	client                 *string
	height, time, closedAt *int64
}

func keysOf(q types.StreamQuery) (keys indexKeys) {
	if q.Closed != nil {
		keys.closedAt = new(q.Closed.UnixNano())
	}
	if !q.Pending() {
		return keys
	}
	keys.client = &q.Request.ClientID
	if q.Stall != nil && q.Stall.Sequence == 0 {
		return keys // Its time-out callback failed, and waits for a retry.
	}
	if q.Request.TimeoutHeight != 0 {
		keys.height = &q.Request.TimeoutHeight
	}
	if q.Deadline != nil {
		keys.time = new(q.Deadline.UnixNano())
	}
	return keys
}

func (k *Keeper) reindex(ctx context.Context, before, after types.StreamQuery) error {
	id, from, to := max(before.ID, after.ID), keysOf(before), keysOf(after)
	return errors.Join(
		move(ctx, k.pending, id, from.client, to.client),
		move(ctx, k.byHeight, id, from.height, to.height),
		move(ctx, k.byTime, id, from.time, to.time),
		move(ctx, k.closed, id, from.closedAt, to.closedAt),
	)
}

func move[K comparable](ctx context.Context, index collections.KeySet[collections.Pair[K, uint64]], id uint64, from, to *K) error {
	if from != nil && to != nil && *from == *to {
		return nil
	}
	if from != nil {
		if err := index.Remove(ctx, collections.Join(*from, id)); err != nil {
			return err
		}
	}
	if to == nil {
		return nil
	}
	return index.Set(ctx, collections.Join(*to, id))
}

// canonical returns an address's bytes and its one spelling.
func (k *Keeper) canonical(text string) (sdk.AccAddress, string, error) {
	raw, err := k.addresses.StringToBytes(text)
	if err != nil {
		return nil, "", sdkerrors.ErrInvalidAddress.Wrapf("%.100q: %v", text, err)
	}
	text, err = k.addresses.BytesToString(raw)
	return raw, text, err
}

// atomically keeps the writes and events of change only if it succeeds.
func atomically(ctx context.Context, change func(sdk.Context) error) error {
	branch, write := sdk.UnwrapSDKContext(ctx).CacheContext()
	err := change(branch)
	if err == nil {
		write()
	}
	return err
}

func emit(ctx sdk.Context, kind string, q types.StreamQuery, more ...sdk.Attribute) {
	ctx.EventManager().EmitEvent(sdk.NewEvent(kind,
		number(types.AttributeQueryID, q.ID),
		sdk.NewAttribute(types.AttributeClientID, q.Request.ClientID),
		sdk.NewAttribute(types.AttributeStream, q.Request.Stream),
	).AppendAttributes(more...))
}

func number(key string, value uint64) sdk.Attribute {
	return sdk.NewAttribute(key, strconv.FormatUint(value, 10))
}

func seconds(count uint32) time.Duration { return time.Duration(count) * time.Second }
