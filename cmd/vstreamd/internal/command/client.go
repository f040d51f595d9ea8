package command

import (
	"github.com/spf13/cobra"

	"cosmossdk.io/client/v2/autocli"
	"cosmossdk.io/core/appmodule"

	"github.com/cosmos/cosmos-sdk/client/keys"
	"github.com/cosmos/cosmos-sdk/client/rpc"
	"github.com/cosmos/cosmos-sdk/server"
	authcli "github.com/cosmos/cosmos-sdk/x/auth/client/cli"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

// addClientCommands adds keys, status, and the query and tx commands of every module.
func addClientCommands(root *cobra.Command, blank *app.App) error {
	query := &cobra.Command{Use: "query", Aliases: []string{"q"}, Short: "Ask a node, and take its word for the answer"}
	query.AddCommand(
		authcli.QueryTxCmd(),
		authcli.QueryTxsByEventsCmd(),
		rpc.ValidatorCommand(),
		rpc.WaitTxCmd(),
		server.QueryBlockCmd(),
		server.QueryBlockResultsCmd(),
		server.QueryBlocksCmd(),
	)
	tx := &cobra.Command{Use: "tx", Short: "Build, sign and send transactions"}
	tx.AddCommand(
		// autocli finds this one in place, and adds only what it lacks.
		cli.TxCommand(),
		authcli.GetBroadcastCommand(),
		authcli.GetDecodeCommand(),
		authcli.GetEncodeCommand(),
		authcli.GetMultiSignBatchCmd(),
		authcli.GetMultiSignCommand(),
		authcli.GetSignBatchCommand(),
		authcli.GetSignCommand(),
		authcli.GetSimulateCmd(),
		authcli.GetValidateSignaturesCommand(),
	)
	root.AddCommand(query, tx, keys.Commands(), server.StatusCommand())

	modules := map[string]appmodule.AppModule{}
	for name, module := range blank.Modules.Modules {
		modules[name] = module.(appmodule.AppModule) // The manager accepts no other kind.
	}
	return autocli.AppOptions{
		Modules:               modules,
		ClientCtx:             blank.ClientContext(),
		AddressCodec:          blank.AccountKeeper.AddressCodec(),
		ValidatorAddressCodec: blank.StakingKeeper.ValidatorAddressCodec(),
		ConsensusAddressCodec: blank.StakingKeeper.ConsensusAddressCodec(),
	}.EnhanceRootCommand(root)
}
