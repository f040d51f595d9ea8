// Package command assembles vstreamd's command line.
package command

import (
	"os"
	"path/filepath"

	cmtcli "github.com/cometbft/cometbft/libs/cli"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/cobra"
	"github.com/spf13/viper"
	"golang.org/x/term"

	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	servercli "github.com/vstream-zone/vstream/x/vstream/server/cli"
	"github.com/vstream-zone/vstream/x/vstreamicq/relayer"
)

const (
	binaryName = "vstreamd"
	envPrefix  = "VSTREAMD"

	streamGroup = "streams"
)

// streamCommands lists the commands that are not the SDK's. They need no node in their home,
// and SIGINT or SIGTERM cancels their context.
func streamCommands() []*cobra.Command {
	return append(append(cli.ReaderCommands(), servercli.Commands()...),
		cli.PublishCommand(),
		cli.ListenerCommand(),
		cli.TokenCommand(),
		relayer.Command(),
		devCommand(),
	)
}

// NewRoot returns the whole tree of commands.
func NewRoot() (*cobra.Command, error) {
	setVersion()
	// An application without state supplies the codecs and the modules' commands.
	blank := app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New())
	home := defaultHome()

	root := &cobra.Command{
		Use:   binaryName,
		Short: "Publish and follow provable streams on a Cosmos SDK chain",
		Example: `  vstreamd dev
  vstreamd tx vstream update-state greetings hello --from dev --yes
  vstreamd follow ticker/blocks`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return setUp(cmd, blank.ClientContext())
		},
	}
	root.SetOut(os.Stdout)
	root.SetErr(os.Stderr)
	cmtcli.PrepareBaseCmd(root, envPrefix, home)
	root.PersistentFlags().String(flags.FlagLogLevel, "info", "log level (debug|info|warn|error|disabled), or a list such as 'p2p:error,*:info'")
	root.PersistentFlags().String(flags.FlagLogFormat, "plain", "log format (plain|json)")
	root.PersistentFlags().Bool(flags.FlagLogNoColor, !isTerminal(os.Stderr), "write logs without color")

	root.AddGroup(&cobra.Group{ID: streamGroup, Title: "Streams:"})
	for _, cmd := range streamCommands() {
		cmd.GroupID = streamGroup
		cli.CancelOnSignal(cmd)
		root.AddCommand(cmd)
	}
	addNodeCommands(root, blank, home)
	return root, addClientCommands(root, blank)
}

// defaultHome is VSTREAMD_HOME, or else .vstreamd in the user's home or the working directory.
func defaultHome() string {
	if home := os.Getenv(envPrefix + "_HOME"); home != "" {
		return home
	}
	user, _ := os.UserHomeDir() // Empty if unknown.
	return filepath.Join(user, "."+binaryName)
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// walk visits cmd and all commands below it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

// topCommand returns the child of the root that cmd is, or stands below.
func topCommand(cmd *cobra.Command) *cobra.Command {
	for cmd.HasParent() && cmd.Parent().HasParent() {
		cmd = cmd.Parent()
	}
	return cmd
}
