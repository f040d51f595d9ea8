// Command acmed is the chain of docs/integration.md: another team's, with addresses that start
// with acme, the token uacme, and an oracle module that publishes.
//
// One program stands for three, chosen by ACMED_BUILD: "depinject" (the default) and "by-hand"
// are the two ways to wire streams, and "v1" is the release from before it had them. In place of
// governance, the address in ACMED_ADMIN schedules upgrades.
package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	cmtcfg "github.com/cometbft/cometbft/config"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/cobra"
	"github.com/spf13/viper"

	"cosmossdk.io/client/v2/autocli"
	"cosmossdk.io/core/appmodule"
	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/client"
	clientconfig "github.com/cosmos/cosmos-sdk/client/config"
	"github.com/cosmos/cosmos-sdk/client/keys"
	"github.com/cosmos/cosmos-sdk/server"
	servercmd "github.com/cosmos/cosmos-sdk/server/cmd"
	serverconfig "github.com/cosmos/cosmos-sdk/server/config"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	"github.com/cosmos/cosmos-sdk/version"
	authcli "github.com/cosmos/cosmos-sdk/x/auth/client/cli"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	"github.com/cosmos/cosmos-sdk/x/genutil"
	genutilcli "github.com/cosmos/cosmos-sdk/x/genutil/client/cli"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"

	vstreamcli "github.com/vstream-zone/vstream/x/vstream/client/cli"
)

func main() {
	version.AppName, sdk.DefaultBondDenom = "acmed", "uacme"
	sdk.GetConfig().SetBech32PrefixForAccount(prefix, prefix+"pub")
	sdk.GetConfig().SetBech32PrefixForValidator(prefix+"valoper", prefix+"valoperpub")
	sdk.GetConfig().SetBech32PrefixForConsensusNode(prefix+"valcons", prefix+"valconspub")

	err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
	}
	os.Exit(vstreamcli.ExitCode(err))
}

func run() error {
	user, err := os.UserHomeDir()
	if err != nil {
		return err
	}
	home := filepath.Join(user, ".acmed")
	rootCmd, err := newRootCmd(home)
	if err != nil {
		return err
	}
	if err := vstreamcli.Mount(rootCmd); err != nil {
		return err
	}
	return servercmd.Execute(rootCmd, "ACMED", home)
}

// newRootCmd has nothing of vstream's but the node settings.
func newRootCmd(home string) (*cobra.Command, error) {
	blank := newApp(log.NewNopLogger(), dbm.NewMemDB(), viper.New())
	clientCtx := client.Context{}.WithCodec(blank.codec).WithInterfaceRegistry(blank.codec.InterfaceRegistry()).
		WithTxConfig(blank.txConfig).WithLegacyAmino(blank.amino).WithAccountRetriever(authtypes.AccountRetriever{}).
		WithInput(os.Stdin).WithHomeDir(home).WithViper("ACMED")

	root := &cobra.Command{
		Use: "acmed", SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(cmd.OutOrStdout())
			ctx, err := client.ReadPersistentCommandFlags(clientCtx.WithCmdContext(cmd.Context()), cmd.Flags())
			if err == nil {
				ctx, err = clientconfig.ReadFromClientConfig(ctx)
			}
			if err == nil {
				err = client.SetCmdClientContextHandler(ctx, cmd)
			}
			if err != nil {
				return err
			}
			return server.InterceptConfigsPreRunHandler(cmd, serverconfig.DefaultConfigTemplate, nodeConfig(), cmtcfg.DefaultConfig())
		},
	}
	basics := module.NewBasicManagerFromManager(blank.modules, map[string]module.AppModuleBasic{
		genutiltypes.ModuleName: genutil.NewAppModuleBasic(genutiltypes.DefaultMessageValidator),
	})
	query, tx := &cobra.Command{Use: "query"}, &cobra.Command{Use: "tx"}
	query.AddCommand(authcli.QueryTxCmd())
	tx.AddCommand(authcli.GetSignCommand())
	root.AddCommand(genutilcli.InitCmd(basics, home), genutilcli.Commands(blank.txConfig, basics, home), keys.Commands(), query, tx)
	server.AddCommands(root, home, openApp, nil, func(*cobra.Command) {})

	modules := map[string]appmodule.AppModule{}
	for name, each := range blank.modules.Modules {
		modules[name] = each.(appmodule.AppModule)
	}
	return root, autocli.AppOptions{
		Modules: modules, ClientCtx: clientCtx,
		AddressCodec: accountCodec, ValidatorAddressCodec: validatorCodec, ConsensusAddressCodec: consensusCodec,
	}.EnhanceRootCommand(root)
}

func nodeConfig() *serverconfig.Config {
	config := serverconfig.DefaultConfig()
	config.MinGasPrices = "0.001uacme"
	config.AppDBBackend = "pebbledb"
	config.InterBlockCache = false
	config.IAVLDisableFastNode = true
	config.IAVLCacheSize = 20_000
	return config
}

func openApp(logger log.Logger, db dbm.DB, _ io.Writer, settings servertypes.AppOptions) servertypes.Application {
	app := newApp(logger, db, settings, server.DefaultBaseappOptions(settings)...)
	if build != "v1" {
		must(app.registerUpgrade())
		app.registerLogUpgrade()
	}
	must(app.LoadLatestVersion())
	return app
}
