package keeper

import (
	"context"

	"google.golang.org/protobuf/encoding/protowire"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// allowListField is the number of Params.AllowList, which is encoded last.
const allowListField = 6

// Params returns the params in force.
func (k *Keeper) Params(ctx context.Context) (types.Params, error) {
	return decodeParams(sdk.UnwrapSDKContext(ctx).KVStore(k.storeKey).Get(paramsKey))
}

// SetParams replaces the params without asking the authority. It is for upgrade handlers.
func (k *Keeper) SetParams(ctx context.Context, params types.Params) error {
	if err := params.Validate(); err != nil {
		return err
	}
	for _, address := range params.AllowList.GetAddresses() {
		if _, err := k.addressCodec.StringToBytes(address); err != nil {
			return types.ErrInvalidParams.Wrapf("allow_list: %s is not an address of this chain: %v", address, err)
		}
	}
	raw, err := params.Marshal()
	if err != nil {
		return err
	}
	sdk.UnwrapSDKContext(ctx).KVStore(k.storeKey).Set(paramsKey, raw)
	return nil
}

func decodeParams(raw []byte) (params types.Params, err error) {
	if raw == nil {
		return params, types.ErrNotInitialized.Wrap(
			"add vstream to the module manager and to the genesis file, and run its InitGenesis before that of any module that publishes; " +
				"in an upgrade, call RunMigrations with vstream before those modules in the order of migrations")
	}
	err = params.Unmarshal(raw)
	return params, err
}

// limits returns the params without the allow list, so that its length slows nobody who does not need it.
func (b *block) limits() (types.Params, error) {
	raw := b.store.Get(paramsKey)
	for end := 0; end < len(raw); {
		field, _, length := protowire.ConsumeField(raw[end:])
		if length < 0 {
			break // for the decoder to report
		}
		if field == allowListField {
			return decodeParams(raw[:end])
		}
		end += length
	}
	return decodeParams(raw)
}

// admit checks that an account may publish, and charges for the allow list if that has to be read.
func (b *block) admit(ctx sdk.Context, limits types.Params, account string) error {
	if limits.AccountsMayPublish {
		return nil
	}
	raw := b.store.Get(paramsKey)
	ctx.GasMeter().ConsumeGas(gasReadPerByte*uint64(len(raw)-limits.Size()), "vstream allow list")
	params, err := decodeParams(raw)
	if err == nil && !params.MayPublish(account) {
		err = types.ErrAccountsDisabled.Wrapf("the param accounts_may_publish is off, so only modules publish on this chain, "+
			"and the accounts in allow_list, which lacks %.100s", account)
	}
	return err
}
