package main

import (
	"context"

	storetypes "cosmossdk.io/store/types"
	upgradetypes "cosmossdk.io/x/upgrade/types"

	"github.com/cosmos/cosmos-sdk/types/module"

	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

// registerUpgrade must run before the app loads its stores.
func (app *App) registerUpgrade() error {
	const name = "add-streams"
	app.upgradeKeeper.SetUpgradeHandler(name,
		func(ctx context.Context, _ upgradetypes.Plan, versions module.VersionMap) (module.VersionMap, error) {
			versions, err := app.modules.RunMigrations(ctx, app.configurator, versions)
			if err != nil {
				return nil, err
			}
			params := vstreamtypes.DefaultParams()
			params.AccountsMayPublish = false
			params.AllowList = &vstreamtypes.AllowList{Addresses: []string{admin()}}
			params.CreateStreamGas = 50_000
			return versions, app.streams.SetParams(ctx, params)
		})
	plan, err := app.upgradeKeeper.ReadUpgradeInfoFromDisk()
	if err == nil && plan.Name == name && !app.upgradeKeeper.IsSkipHeight(plan.Height) {
		added := &storetypes.StoreUpgrades{Added: []string{vstreamtypes.StoreKey}}
		app.SetStoreLoader(upgradetypes.UpgradeStoreLoader(plan.Height, added))
	}
	return err
}

// registerLogUpgrade is for a chain that has had the module since format 1.
func (app *App) registerLogUpgrade() {
	app.upgradeKeeper.SetUpgradeHandler("start-log",
		func(ctx context.Context, _ upgradetypes.Plan, versions module.VersionMap) (module.VersionMap, error) {
			if err := app.streams.StartLog(ctx); err != nil {
				return nil, err
			}
			return app.modules.RunMigrations(ctx, app.configurator, versions)
		})
}
