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
			return app.modules.RunMigrations(ctx, app.configurator, versions)
		})
	plan, err := app.upgradeKeeper.ReadUpgradeInfoFromDisk()
	if err == nil && plan.Name == name && !app.upgradeKeeper.IsSkipHeight(plan.Height) {
		added := &storetypes.StoreUpgrades{Added: []string{vstreamtypes.StoreKey}}
		app.SetStoreLoader(upgradetypes.UpgradeStoreLoader(plan.Height, added))
	}
	return err
}
