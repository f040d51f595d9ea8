package keeper

import (
	"context"
	"fmt"
	"strings"

	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/bech32"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Publisher lets a module write the streams of one namespace, and no others.
//
// Its methods take a stream's name within the namespace, and return the sequence
// reached. One that returns an error has written nothing, so a block hook may log
// the error and go on. Expect [types.ErrStreamEnded] and [types.ErrCellFull].
type Publisher struct {
	keeper *Keeper
	prefix string // the namespace and a slash
}

// Publisher claims a namespace for a module. Call it while wiring the app: it panics
// if the namespace is taken, reserved, an address, or more than one segment of an ID.
func (k *Keeper) Publisher(namespace string) Publisher {
	if k == nil {
		panic(fmt.Errorf("vstream: cannot claim namespace %q: the keeper is nil; call NewKeeper before wiring the modules that publish", namespace))
	}
	if err := k.checkNamespace(namespace); err != nil {
		panic(fmt.Errorf("vstream: cannot claim namespace %q: %w", namespace, err))
	}
	k.claimed[namespace] = true
	return Publisher{keeper: k, prefix: namespace + "/"}
}

func (k *Keeper) checkNamespace(namespace string) error {
	_, _, notBech32 := bech32.DecodeAndConvert(namespace)
	_, notAddress := k.addressCodec.StringToBytes(namespace)
	switch {
	case strings.Contains(namespace, "/"):
		return types.ErrInvalidID.Wrap("a namespace has no slash")
	case namespace == types.ModuleName:
		return types.ErrInvalidID.Wrap("it is reserved; choose another word")
	case notBech32 == nil || notAddress == nil:
		return types.ErrInvalidID.Wrap("it is an address, and belongs to that account; choose a word")
	case k.claimed[namespace]:
		return types.ErrInvalidID.Wrap("it is claimed already; call Publisher once, and share the result")
	}
	return types.ValidateID(namespace + "/name")
}

// ID returns the ID under which readers find the named stream.
func (p Publisher) ID(name string) string { return p.prefix + name }

// UpdateState appends values, creating the stream if need be.
func (p Publisher) UpdateState(ctx context.Context, name string, value []byte, more ...[]byte) (uint64, error) {
	return p.publish(ctx, publication{id: p.ID(name), values: append([][]byte{value}, more...), kind: types.EndStateOpen})
}

// Finish appends a last value. It succeeds even if the block's cell is full.
func (p Publisher) Finish(ctx context.Context, name string, value []byte) (uint64, error) {
	return p.publish(ctx, publication{id: p.ID(name), values: [][]byte{value}, kind: types.EndStateFinished})
}

// Fail appends a last error. It succeeds even if the block's cell is full.
func (p Publisher) Fail(ctx context.Context, name string, reason []byte) (uint64, error) {
	return p.publish(ctx, publication{id: p.ID(name), values: [][]byte{reason}, kind: types.EndStateFailed})
}

// Fork creates a stream whose history is that of the stream with ID parent up to
// parentSequence, then the values. The branch point must be in the parent's current
// cell or just before it; 0 takes the newest entry that is not terminal.
func (p Publisher) Fork(ctx context.Context, name, parent string, parentSequence uint64, value []byte, more ...[]byte) (uint64, error) {
	return p.publish(ctx, publication{
		id:     p.ID(name),
		values: append([][]byte{value}, more...),
		kind:   types.EndStateOpen,
		fork:   &branch{parent: parent, sequence: parentSequence},
	})
}

// Head returns the named stream's head, with what this block has published so far,
// or [types.ErrStreamNotFound].
func (p Publisher) Head(goCtx context.Context, name string) (types.StreamHead, error) {
	if p.keeper == nil {
		return types.StreamHead{}, errUnwired
	}
	ctx := sdk.UnwrapSDKContext(goCtx)
	ctx.GasMeter().ConsumeGas(gasHead, "vstream head")
	if err := types.ValidateID(p.ID(name)); err != nil {
		return types.StreamHead{}, err
	}
	b := p.keeper.block(ctx)
	return b.head(p.ID(name))
}

// CheckAccount returns [types.ErrAccountsDisabled] unless the account may publish. A module
// that publishes what an account chooses calls it first, or governance's switch would not hold.
func (p Publisher) CheckAccount(goCtx context.Context, address string) error {
	if p.keeper == nil {
		return errUnwired
	}
	ctx := sdk.UnwrapSDKContext(goCtx)
	b := p.keeper.block(ctx)
	limits, err := b.limits()
	if err != nil {
		return err
	}
	return b.admit(ctx, limits, address)
}

// CreateStreamGas returns the param of that name, for a module that sets a gas limit in advance.
func (p Publisher) CreateStreamGas(ctx context.Context) (uint64, error) {
	if p.keeper == nil {
		return 0, errUnwired
	}
	b := p.keeper.block(sdk.UnwrapSDKContext(ctx))
	limits, err := b.limits()
	return limits.CreateStreamGas, err
}

var errUnwired = types.ErrNotInitialized.Wrap("this Publisher is the zero value; get one from Keeper.Publisher while wiring the app")

func (p Publisher) publish(ctx context.Context, request publication) (uint64, error) {
	if p.keeper == nil {
		return 0, errUnwired
	}
	return p.keeper.publish(sdk.UnwrapSDKContext(ctx), request)
}
