package vstream_test

import (
	"fmt"
	"testing"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/stretchr/testify/require"

	runtimev1alpha1 "cosmossdk.io/api/cosmos/app/runtime/v1alpha1"
	appv1alpha1 "cosmossdk.io/api/cosmos/app/v1alpha1"
	"cosmossdk.io/core/address"
	"cosmossdk.io/depinject"
	"cosmossdk.io/depinject/appconfig"
	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"

	addresscodec "github.com/cosmos/cosmos-sdk/codec/address"
	"github.com/cosmos/cosmos-sdk/runtime"
	"github.com/cosmos/cosmos-sdk/testutil"
	sdk "github.com/cosmos/cosmos-sdk/types"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	"github.com/vstream-zone/vstream/x/vstream"
	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
	moduletypes "github.com/vstream-zone/vstream/x/vstream/types/module"
)

func TestDepinject(t *testing.T) {
	account := sdk.AccAddress("an account, 20 bytes").String()
	withAuthority := func(authority string) *appv1alpha1.ModuleConfig {
		return &appv1alpha1.ModuleConfig{Name: types.ModuleName, Config: appconfig.WrapAny(&moduletypes.Module{Authority: authority})}
	}
	for authority, config := range map[string]*appv1alpha1.ModuleConfig{
		authtypes.NewModuleAddress("gov").String():   vstreamConfig,
		authtypes.NewModuleAddress("group").String(): withAuthority("group"),
		account: withAuthority(account),
	} {
		var (
			builder *runtime.AppBuilder
			streams *keeper.Keeper
			oracle  Oracle
		)
		names := []string{types.ModuleName}
		require.NoError(t, depinject.Inject(depinject.Configs(
			wiring(&runtimev1alpha1.Module{AppName: "test", InitGenesis: names, EndBlockers: names}, config),
			depinject.ProvideInModule("oracle", NewOracle),
		), &builder, &streams, &oracle))
		app := builder.Build(dbm.NewMemDB(), nil)
		require.NoError(t, app.Load(true))
		require.IsType(t, vstream.AppModule{}, app.ModuleManager.Modules[types.ModuleName])

		ctx := app.NewUncachedContext(false, cmtproto.Header{Height: 1})
		update := &types.MsgUpdateParams{Authority: authority, Params: types.DefaultParams()}
		_, err := app.MsgServiceRouter().Handler(update)(ctx, update)
		require.NoError(t, err)
		require.NoError(t, oracle.SetPrice(ctx, "atom", "9.50"))
		_, err = app.EndBlocker(ctx)
		require.NoError(t, err)
		res, err := keeper.NewQueryServer(streams).Cell(ctx, &types.QueryCellRequest{Id: "oracle/price/atom"})
		require.NoError(t, err)
		require.Equal(t, [][]byte{[]byte("9.50")}, res.Cell.Values)
		require.NoError(t, app.Close())
	}
}

func TestWiringMistakesNameTheFix(t *testing.T) {
	names := []string{types.ModuleName}
	codec, authority := addresscodec.NewBech32Codec("cosmos"), authtypes.NewModuleAddress("gov").String()
	key, transient := storetypes.NewKVStoreKey(types.StoreKey), storetypes.NewTransientStoreKey(types.TransientStoreKey)
	newKeeper := func() *keeper.Keeper { return keeper.NewKeeper(key, transient, codec, authority) }
	start := func(config *runtimev1alpha1.Module) {
		var builder *runtime.AppBuilder
		if err := depinject.Inject(wiring(config, vstreamConfig), &builder); err != nil {
			panic(err)
		}
		_ = builder.Build(dbm.NewMemDB(), nil).Load(true)
	}
	for fix, mistake := range map[string]func(){
		"pass the key made from types.StoreKey":   func() { keeper.NewKeeper(storetypes.NewKVStoreKey("streams"), transient, codec, authority) },
		"make a key from types.TransientStoreKey": func() { keeper.NewKeeper(key, nil, codec, authority) },
		"create the account keeper first":         func() { keeper.NewKeeper(key, transient, nil, authority) },
		"with the chain's prefix":                 func() { keeper.NewKeeper(key, transient, addresscodec.NewBech32Codec("acme"), authority) },
		"call NewKeeper before wiring":            func() { (*keeper.Keeper)(nil).Publisher("oracle") },
		"pass the result to NewAppModule":         func() { panic(vstream.NewAppModule(nil).RegisterServices(nil)) },
		"call Publisher once": func() {
			k := newKeeper()
			k.Publisher("oracle")
			k.Publisher("oracle")
		},
		`"transient_vstream" is not mounted; give the app's MountStores`: func() {
			_ = newKeeper().InitGenesis(testutil.DefaultContext(key, storetypes.NewTransientStoreKey("another")), types.DefaultGenesis())
		},
		"SetOrderEndBlockers, missing: [vstream]": func() { start(&runtimev1alpha1.Module{InitGenesis: names, EndBlockers: []string{"runtime"}}) },
		"SetOrderInitGenesis, missing: [vstream]": func() { start(&runtimev1alpha1.Module{InitGenesis: []string{"runtime"}, EndBlockers: names}) },
		"leave it out of OverrideStoreKeys":       func() { start(&runtimev1alpha1.Module{SkipStoreKeys: names}) },
	} {
		t.Run(fix, func(t *testing.T) {
			defer func() { require.Contains(t, fmt.Sprint(recover()), fix) }()
			mistake()
		})
	}
}

func wiring(config *runtimev1alpha1.Module, module *appv1alpha1.ModuleConfig) depinject.Config {
	codec := addresscodec.NewBech32Codec("cosmos")
	return depinject.Configs(
		appconfig.Compose(&appv1alpha1.Config{Modules: []*appv1alpha1.ModuleConfig{{Name: "runtime", Config: appconfig.WrapAny(config)}, module}}),
		depinject.Supply(log.NewNopLogger(),
			func() address.Codec { return codec },
			func() runtime.ValidatorAddressCodec { return codec },
			func() runtime.ConsensusAddressCodec { return codec }),
	)
}
