package command

import (
	"errors"
	"net/url"
	"runtime/debug"

	cmtcfg "github.com/cometbft/cometbft/config"
	"github.com/spf13/cobra"

	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/client"
	clientconfig "github.com/cosmos/cosmos-sdk/client/config"
	"github.com/cosmos/cosmos-sdk/server"
	serverconfig "github.com/cosmos/cosmos-sdk/server/config"
	"github.com/cosmos/cosmos-sdk/version"

	"github.com/vstream-zone/vstream/app"
)

// setUp reads the settings that cmd needs into its context. The SDK creates the files that are
// missing, so a command reads no more than it needs.
func setUp(cmd *cobra.Command, clientCtx client.Context) error {
	top := topCommand(cmd)
	switch top.Name() {
	case "dev", "version", "help", "completion", cobra.ShellCompRequestCmd:
		return nil
	}
	err := setUpClient(cmd, clientCtx)
	if _, quotesAddress := errors.AsType[*url.Error](err); quotesAddress { // which may hold a key
		return errors.New("the node of --node, " + envPrefix + "_NODE or client.toml is not a URL such as http://localhost:26657")
	} else if err != nil {
		return err
	}
	if top.GroupID == streamGroup {
		return nil
	}
	return setUpNode(cmd)
}

// setUpClient reads client.toml. Flags win over it.
func setUpClient(cmd *cobra.Command, ctx client.Context) error {
	ctx = ctx.WithCmdContext(cmd.Context()).WithInput(cmd.InOrStdin()).WithViper(envPrefix)
	ctx, err := client.ReadPersistentCommandFlags(ctx, cmd.Flags())
	if err != nil {
		return err
	}
	if ctx, err = clientconfig.ReadFromClientConfig(ctx); err != nil {
		return err
	}
	return client.SetCmdClientContextHandler(ctx, cmd)
}

// setUpNode reads config.toml and app.toml.
func setUpNode(cmd *cobra.Command) error {
	ctx, err := server.InterceptConfigsAndCreateContext(cmd, serverconfig.DefaultConfigTemplate, app.DefaultNodeConfig(), cmtcfg.DefaultConfig())
	if err != nil {
		return err
	}
	// Standard output is for results, such as an exported genesis.
	logger, err := server.CreateSDKLogger(ctx, cmd.ErrOrStderr())
	if err != nil {
		return usageError{err}
	}
	ctx.Logger = logger.With(log.ModuleKey, "server")
	return server.SetCmdServerContext(cmd, ctx)
}

// setVersion completes what the Makefile passes to the linker from what Go records, so that a
// binary from "go install" knows its version too.
func setVersion() {
	version.Name, version.AppName = app.Name, binaryName
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return
	}
	if version.Version == "" {
		version.Version = info.Main.Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" && version.Commit == "" {
			version.Commit = setting.Value
		}
	}
}
