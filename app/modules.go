package app

import (
	ibc "github.com/cosmos/ibc-go/v10/modules/core"
	ibcexported "github.com/cosmos/ibc-go/v10/modules/core/exported"
	ibctm "github.com/cosmos/ibc-go/v10/modules/light-clients/07-tendermint"

	"cosmossdk.io/x/upgrade"
	upgradetypes "cosmossdk.io/x/upgrade/types"

	"github.com/cosmos/cosmos-sdk/types/module"
	"github.com/cosmos/cosmos-sdk/x/auth"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	"github.com/cosmos/cosmos-sdk/x/authz"
	authzmodule "github.com/cosmos/cosmos-sdk/x/authz/module"
	"github.com/cosmos/cosmos-sdk/x/bank"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	"github.com/cosmos/cosmos-sdk/x/consensus"
	"github.com/cosmos/cosmos-sdk/x/distribution"
	distrtypes "github.com/cosmos/cosmos-sdk/x/distribution/types"
	"github.com/cosmos/cosmos-sdk/x/genutil"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"
	"github.com/cosmos/cosmos-sdk/x/gov"
	govtypes "github.com/cosmos/cosmos-sdk/x/gov/types"
	"github.com/cosmos/cosmos-sdk/x/staking"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	"github.com/vstream-zone/vstream/app/mirror"
	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/x/vstream"
	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq"
	icqtypes "github.com/vstream-zone/vstream/x/vstreamicq/types"
)

func (app *App) wireModules() {
	cdc, accounts, balances := app.Codec, app.AccountKeeper, app.BankKeeper
	tendermint := ibctm.NewLightClientModule(cdc, app.IBCKeeper.ClientKeeper.GetStoreProvider())
	app.IBCKeeper.ClientKeeper.AddRoute(ibctm.ModuleName, &tendermint)
	// A module that follows other chains gets a consumer for its own queries, never the keeper.
	copier := mirror.NewHandler(app.VStreamKeeper.Publisher(mirror.ModuleName))
	copies := app.ICQKeeper.Consumer(mirror.ModuleName, copier)

	app.Modules = module.NewManager(
		auth.NewAppModule(cdc, accounts, nil, nil),
		authzmodule.NewAppModule(cdc, app.AuthzKeeper, accounts, balances, cdc.InterfaceRegistry()),
		bank.NewAppModule(cdc, balances, accounts, nil),
		consensus.NewAppModule(cdc, app.ConsensusKeeper),
		distribution.NewAppModule(cdc, app.DistributionKeeper, accounts, balances, app.StakingKeeper, nil),
		genutil.NewAppModule(accounts, app.StakingKeeper, app.BaseApp, app.TxConfig),
		gov.NewAppModule(cdc, app.GovKeeper, accounts, balances, nil),
		staking.NewAppModule(cdc, app.StakingKeeper, accounts, balances, nil),
		upgrade.NewAppModule(app.UpgradeKeeper, accountAddresses),

		vstream.NewAppModule(app.VStreamKeeper),
		// A module that publishes gets the publisher of its namespace, never the keeper.
		ticker.NewAppModule(app.mountService(ticker.ModuleName), app.VStreamKeeper.Publisher(ticker.ModuleName)),

		ibc.NewAppModule(app.IBCKeeper),
		ibctm.NewAppModule(tendermint),
		vstreamicq.NewAppModule(app.ICQKeeper),
		mirror.NewAppModule(copies, accountAddresses).WithHandler(copier),
	)
	app.orderModules()

	app.Basics = module.NewBasicManagerFromManager(app.Modules, map[string]module.AppModuleBasic{
		genutiltypes.ModuleName: genutil.NewAppModuleBasic(genutiltypes.DefaultMessageValidator),
	})
	app.Basics.RegisterInterfaces(cdc.InterfaceRegistry())
	app.Basics.RegisterLegacyAminoCodec(app.Amino)

	configurator := module.NewConfigurator(cdc, app.MsgServiceRouter(), app.GRPCQueryRouter())
	mustSucceed(app.Modules.RegisterServices(configurator))
	app.registerUpgrades(configurator)
	app.registerIntrospection()
}

func (app *App) orderModules() {
	genesis := []string{
		authtypes.ModuleName,
		banktypes.ModuleName,
		// vstream is ready before anything that may publish, genesis transactions included.
		vstreamtypes.ModuleName,
		distrtypes.ModuleName,
		stakingtypes.ModuleName,
		govtypes.ModuleName,
		ibcexported.ModuleName,
		icqtypes.ModuleName,
		genutiltypes.ModuleName,
		authz.ModuleName,
		upgradetypes.ModuleName,
		ticker.ModuleName,
	}
	app.Modules.SetOrderInitGenesis(genesis...)
	app.Modules.SetOrderExportGenesis(genesis...)

	app.Modules.SetOrderPreBlockers(upgradetypes.ModuleName, authtypes.ModuleName)
	app.Modules.SetOrderBeginBlockers(
		distrtypes.ModuleName,
		stakingtypes.ModuleName,
		ibcexported.ModuleName,
		authz.ModuleName,
		ticker.ModuleName,
	)
	app.Modules.SetOrderEndBlockers(
		govtypes.ModuleName,
		stakingtypes.ModuleName,
		icqtypes.ModuleName,
		// vstream is last, so that it writes each cell once however late the others publish.
		vstreamtypes.ModuleName,
	)
}
