package command

import (
	"cmp"
	"regexp"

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
	status := server.StatusCommand()
	root.AddCommand(query, tx, keys.Commands(), status)

	modules := map[string]appmodule.AppModule{}
	for name, module := range blank.Modules.Modules {
		modules[name] = module.(appmodule.AppModule) // The manager accepts no other kind.
	}
	err := autocli.AppOptions{
		Modules:               modules,
		ClientCtx:             blank.ClientContext(),
		AddressCodec:          blank.AccountKeeper.AddressCodec(),
		ValidatorAddressCodec: blank.StakingKeeper.ValidatorAddressCodec(),
		ConsensusAddressCodec: blank.StakingKeeper.ConsensusAddressCodec(),
	}.EnhanceRootCommand(root)
	for _, group := range append(query.Commands(), tx.Commands()...) {
		completeExamples(group)
	}
	for _, cmd := range []*cobra.Command{query, tx, status} {
		cli.AddProviderFlags(cmd)
	}
	return err
}

// namelessExample matches the start of an example from a module that does not know the binary's name.
var namelessExample = regexp.MustCompile(`(?m)^  (tx|query) `)

// completeExamples makes a module's examples ready to paste. It also gives the module's own
// command one of them, since autocli has no way to.
func completeExamples(group *cobra.Command) {
	for _, cmd := range group.Commands() {
		completeExamples(cmd)
		cmd.Example = namelessExample.ReplaceAllString(cmd.Example, "  "+binaryName+" $1 ")
		group.Example = cmp.Or(group.Example, cmd.Example)
	}
}
