package app

import (
	"context"

	upgradetypes "cosmossdk.io/x/upgrade/types"

	"github.com/cosmos/cosmos-sdk/types/module"
)

// UpgradeStartLog names the upgrade that takes a chain of vstream's format 1 to format 2.
const UpgradeStartLog = "start-log"

// registerUpgrades needs no store loader, since the log is a key in a store that exists.
func (app *App) registerUpgrades(configurator module.Configurator) {
	app.UpgradeKeeper.SetUpgradeHandler(UpgradeStartLog,
		func(ctx context.Context, _ upgradetypes.Plan, versions module.VersionMap) (module.VersionMap, error) {
			return app.Modules.RunMigrations(ctx, configurator, versions)
		})
}
