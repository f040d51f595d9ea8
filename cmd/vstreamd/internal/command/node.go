package command

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/cobra"

	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/client/debug"
	"github.com/cosmos/cosmos-sdk/client/pruning"
	"github.com/cosmos/cosmos-sdk/client/snapshot"
	"github.com/cosmos/cosmos-sdk/server"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	genutilcli "github.com/cosmos/cosmos-sdk/x/genutil/client/cli"

	"github.com/vstream-zone/vstream/app"
)

// addNodeCommands adds the SDK's commands that set up, run and maintain a node.
func addNodeCommands(root *cobra.Command, blank *app.App, home string) {
	root.AddCommand(
		genutilcli.InitCmd(blank.Basics, home),
		genutilcli.Commands(blank.TxConfig, blank.Basics, home),
		debug.Cmd(),
		pruning.Cmd(openApp, home),
		snapshot.Cmd(openApp),
	)
	server.AddCommands(root, home, openApp, exportApp, func(*cobra.Command) {})

	walk(root, func(cmd *cobra.Command) {
		switch topCommand(cmd).Name() {
		case "start", "export", "rollback", "prune", "snapshots", "module-hash-by-height":
			useSafeDatabase(cmd)
		case "comet":
			if cmd.Name() == "bootstrap-state" {
				useSafeDatabase(cmd)
			}
		}
	})
}

// useSafeDatabase replaces the SDK's defaults in a command that may open the application's
// database, and checks the backend before anything is created with it.
func useSafeDatabase(cmd *cobra.Command) {
	const backendKey = pruning.FlagAppDBBackend
	defaults := app.NodeDefaults()
	for name, value := range defaults {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Value.Set(fmt.Sprint(value)) == nil {
			flag.DefValue = flag.Value.String()
		}
	}
	if cmd.Name() == "prune" {
		cmd.Long, _, _ = strings.Cut(cmd.Long, "\n\nNote: When the --"+backendKey)
		cmd.Example = "  vstreamd prune custom --pruning-keep-recent 100"
	}

	run := cmd.RunE
	if run == nil || cmd.HasSubCommands() {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings := server.GetServerContextFromCmd(cmd).Viper
		if settings.GetString(backendKey) == "" {
			settings.Set(backendKey, defaults[backendKey])
		}
		backend := settings.GetString(backendKey)
		if err := app.CheckBackend(backend); err != nil {
			return err
		}
		// "prune" looks only at its own flags.
		if flag := cmd.Flags().Lookup(backendKey); flag != nil {
			if err := flag.Value.Set(backend); err != nil {
				return err
			}
		}
		err := run(cmd, args)
		if errors.Is(err, syscall.EAGAIN) {
			return fmt.Errorf("the home is in use: stop the node that runs there first: %w", err)
		}
		return err
	}
}

func openApp(logger log.Logger, db dbm.DB, trace io.Writer, settings servertypes.AppOptions) servertypes.Application {
	opened, err := app.Open(logger, db, trace, settings, 0)
	if err != nil {
		panic(abort{err})
	}
	return opened
}

func exportApp(
	logger log.Logger, db dbm.DB, trace io.Writer, height int64, zeroHeight bool, jailAllowed []string,
	settings servertypes.AppOptions, modules []string,
) (servertypes.ExportedApp, error) {
	if len(jailAllowed) > 0 {
		return servertypes.ExportedApp{}, usageError{fmt.Errorf("--%s has no use: this chain cannot unjail validators", server.FlagJailAllowedAddrs)}
	}
	opened, err := app.Open(logger, db, trace, settings, max(height, 0))
	if err != nil {
		return servertypes.ExportedApp{}, err
	}
	exported, err := opened.Export(zeroHeight, modules...)
	return exported, errors.Join(err, opened.Close())
}
