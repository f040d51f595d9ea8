package app

import (
	porttypes "github.com/cosmos/ibc-go/v10/modules/core/05-port/types"
	ibcapi "github.com/cosmos/ibc-go/v10/modules/core/api"
	ibcexported "github.com/cosmos/ibc-go/v10/modules/core/exported"
	ibckeeper "github.com/cosmos/ibc-go/v10/modules/core/keeper"
	"github.com/spf13/cast"

	corestore "cosmossdk.io/core/store"
	storetypes "cosmossdk.io/store/types"
	upgradekeeper "cosmossdk.io/x/upgrade/keeper"
	upgradetypes "cosmossdk.io/x/upgrade/types"

	"github.com/cosmos/cosmos-sdk/client/flags"
	"github.com/cosmos/cosmos-sdk/runtime"
	"github.com/cosmos/cosmos-sdk/server"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	authkeeper "github.com/cosmos/cosmos-sdk/x/auth/keeper"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	authzkeeper "github.com/cosmos/cosmos-sdk/x/authz/keeper"
	bankkeeper "github.com/cosmos/cosmos-sdk/x/bank/keeper"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	consensuskeeper "github.com/cosmos/cosmos-sdk/x/consensus/keeper"
	consensustypes "github.com/cosmos/cosmos-sdk/x/consensus/types"
	distrkeeper "github.com/cosmos/cosmos-sdk/x/distribution/keeper"
	distrtypes "github.com/cosmos/cosmos-sdk/x/distribution/types"
	govkeeper "github.com/cosmos/cosmos-sdk/x/gov/keeper"
	govtypes "github.com/cosmos/cosmos-sdk/x/gov/types"
	govv1beta1 "github.com/cosmos/cosmos-sdk/x/gov/types/v1beta1"
	stakingkeeper "github.com/cosmos/cosmos-sdk/x/staking/keeper"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	vstreamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	icqkeeper "github.com/vstream-zone/vstream/x/vstreamicq/keeper"
	icqtypes "github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// Keepers holds the keepers of an [App].
type Keepers struct {
	AccountKeeper      authkeeper.AccountKeeper
	AuthzKeeper        authzkeeper.Keeper
	BankKeeper         bankkeeper.BaseKeeper
	ConsensusKeeper    consensuskeeper.Keeper
	DistributionKeeper distrkeeper.Keeper
	GovKeeper          *govkeeper.Keeper
	IBCKeeper          *ibckeeper.Keeper
	ICQKeeper          *icqkeeper.Keeper
	StakingKeeper      *stakingkeeper.Keeper
	UpgradeKeeper      *upgradekeeper.Keeper
	VStreamKeeper      *vstreamkeeper.Keeper
}

// moduleAccounts gives each module account its permissions.
var moduleAccounts = map[string][]string{
	authtypes.FeeCollectorName:     nil,
	distrtypes.ModuleName:          nil,
	govtypes.ModuleName:            {authtypes.Burner},
	icqtypes.ModuleName:            nil,
	stakingtypes.BondedPoolName:    {authtypes.Burner, authtypes.Staking},
	stakingtypes.NotBondedPoolName: {authtypes.Burner, authtypes.Staking},
}

func (app *App) wireKeepers(settings servertypes.AppOptions) {
	cdc, authority := app.Codec, moduleAddress(govtypes.ModuleName)

	app.ConsensusKeeper = consensuskeeper.NewKeeper(
		cdc, app.mountService(consensustypes.StoreKey), authority, runtime.EventService{})
	app.SetParamStore(app.ConsensusKeeper.ParamsStore)

	app.AccountKeeper = authkeeper.NewAccountKeeper(
		cdc, app.mountService(authtypes.StoreKey), authtypes.ProtoBaseAccount, moduleAccounts,
		accountAddresses, sdk.Bech32PrefixAccAddr, authority)
	app.BankKeeper = bankkeeper.NewBaseKeeper(
		cdc, app.mountService(banktypes.StoreKey), app.AccountKeeper, blockedRecipients(), authority, app.Logger())
	app.AuthzKeeper = authzkeeper.NewKeeper(
		app.mountService(authzkeeper.StoreKey), cdc, app.MsgServiceRouter(), app.AccountKeeper,
	).SetBankKeeper(app.BankKeeper)

	app.StakingKeeper = stakingkeeper.NewKeeper(
		cdc, app.mountService(stakingtypes.StoreKey), app.AccountKeeper, app.BankKeeper, authority,
		validatorAddresses, consensusAddresses)
	app.DistributionKeeper = distrkeeper.NewKeeper(
		cdc, app.mountService(distrtypes.StoreKey), app.AccountKeeper, app.BankKeeper, app.StakingKeeper,
		authtypes.FeeCollectorName, authority)
	app.StakingKeeper.SetHooks(app.DistributionKeeper.Hooks())

	app.GovKeeper = govkeeper.NewKeeper(
		cdc, app.mountService(govtypes.StoreKey), app.AccountKeeper, app.BankKeeper, app.StakingKeeper,
		app.DistributionKeeper, app.MsgServiceRouter(), govtypes.DefaultConfig(), authority)
	app.GovKeeper.SetLegacyRouter(govv1beta1.NewRouter().AddRoute(govtypes.RouterKey, govv1beta1.ProposalHandler))

	app.UpgradeKeeper = upgradekeeper.NewKeeper(
		skippedUpgrades(settings), app.mountService(upgradetypes.StoreKey), cdc,
		cast.ToString(settings.Get(flags.FlagHome)), app.BaseApp, authority)

	// vstream stages a block's values in a transient store and writes each cell once.
	staged := storetypes.NewTransientStoreKey(vstreamtypes.TransientStoreKey)
	app.MountStores(staged)
	app.VStreamKeeper = vstreamkeeper.NewKeeper(app.mount(vstreamtypes.StoreKey), staged, accountAddresses, authority)

	// Only a chain that follows others needs these two. It takes no channels, so nothing is routed.
	app.IBCKeeper = ibckeeper.NewKeeper(cdc, app.mountService(ibcexported.StoreKey), nil, app.UpgradeKeeper, authority)
	app.IBCKeeper.SetRouter(porttypes.NewRouter())
	app.IBCKeeper.SetRouterV2(ibcapi.NewRouter())
	app.ICQKeeper = icqkeeper.NewKeeper(
		cdc, app.mountService(icqtypes.StoreKey), app.IBCKeeper.ClientKeeper, app.BankKeeper, accountAddresses, authority)
}

// mount adds a persistent store to the application.
func (app *App) mount(name string) *storetypes.KVStoreKey {
	key := storetypes.NewKVStoreKey(name)
	app.MountStores(key)
	app.storeKeys[name] = key
	return key
}

func (app *App) mountService(name string) corestore.KVStoreService {
	return runtime.NewKVStoreService(app.mount(name))
}

func moduleAddress(name string) string {
	return must(accountAddresses.BytesToString(authtypes.NewModuleAddress(name)))
}

// blockedRecipients lists the module accounts whose books a stray transfer would upset.
// Governance may be paid, so that proposals have something to spend.
func blockedRecipients() map[string]bool {
	blocked := map[string]bool{}
	for name := range moduleAccounts {
		if name != govtypes.ModuleName {
			blocked[moduleAddress(name)] = true
		}
	}
	return blocked
}

func skippedUpgrades(settings servertypes.AppOptions) map[int64]bool {
	skipped := map[int64]bool{}
	for _, height := range cast.ToIntSlice(settings.Get(server.FlagUnsafeSkipUpgrades)) {
		skipped[int64(height)] = true
	}
	return skipped
}
